"""Any trained model by its name or folder: what its task is, and its results as users see them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import pyarrow as pa

from lexmill.formats.columns import Columns, Kind
from lexmill.formats.examples import prepared
from lexmill.inference.fast import FastPredictor
from lexmill.inference.generator import Generator, Request
from lexmill.inference.predictor import Predictor
from lexmill.inference.settings import LEAST_WINDOW, LINKER_CARD, LISTING, Prediction
from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.settings import added
from lexmill.runtime.steps import read_versioned, write_versioned
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array, PredictingTask, Task
from lexmill.tasks.batching import windows
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.classify import Classify, Regress
from lexmill.tasks.cloze import Cloze
from lexmill.tasks.embed import Pooling, embedding
from lexmill.tasks.masked import MaskedLM
from lexmill.tasks.qa import QA
from lexmill.tasks.seq2seq import Seq2Seq
from lexmill.tasks.tag import Tag

CARD = "lexmill.json"
WINDOW_TOKENS = 512

_TASKS: dict[Kind, type[Task]] = {
    "classify": Classify,
    "regress": Regress,
    "tag": Tag,
    "qa": QA,
    "causal_lm": CausalLM,
    "masked_lm": MaskedLM,
}
_BY_ARCHITECTURE: dict[str, Kind] = {
    "ForSequenceClassification": "classify",
    "ForTokenClassification": "tag",
    "ForQuestionAnswering": "qa",
    "ForMaskedLM": "masked_lm",
    "ForConditionalGeneration|WithLMHeadModel|MTModel": "seq2seq",
    "ForCausalLM|LMHeadModel": "causal_lm",
}
_WRITTEN = pa.schema({"output": pa.string(), "ended": pa.bool_()})


@dataclass(frozen=True)
class Card:
    """What a model's own files do not say of how to use it."""

    task: Kind
    max_length: int = WINDOW_TOKENS
    columns: Columns = Columns()
    paired: bool | None = None
    """Whether it was trained on pairs of texts, if that is known."""
    abstains: bool = False
    layouts: tuple[Columns, ...] = added(())
    """Other names of its columns, the likeliest first."""
    pooling: Pooling = added("mean")
    prompt: str = added("")
    """If there is one, it classifies as `Cloze` does, into `labels`."""
    labels: tuple[str, ...] = added(())
    label_norm: float = added(0.0)
    prefixes: tuple[str, ...] = added(())
    """If there are any, each text starts with one, or has it as its pair."""
    language: str = added("")

    def write(self, folder: str) -> None:
        write_versioned(f"{folder}/{CARD}", msgspec.to_builtins(self))


def find_trained(name: str, kind: str = "auto") -> tuple[Model, Card]:
    """`name` is a run's folder, a model's folder or a hub id. Any model can be asked to embed."""
    if storage.exists(f"{name}/model/config.json"):
        name = f"{name}/model"
    if storage.exists(f"{name}/{LINKER_CARD}") or storage.exists(f"{name}/{LISTING}"):
        raise UserError(f"{storage.redact(name)} links entities. Use `lexmill link`.")
    model = find_model(name, "MODEL")
    if not model.on_hub and storage.exists(f"{model.location}/{CARD}"):
        card = msgspec.convert(read_versioned(f"{model.location}/{CARD}"), Card)
    else:
        card = Card(_kind_of(model))
    if kind not in ("auto", card.task, "embed"):
        raise UserError(f"{storage.redact(name)} is trained for {card.task}, and not for {kind}.")
    return model, card if kind in ("auto", card.task) else Card("embed", card.max_length)


class TrainedModel:
    """Gives one result for each row, in order. A row that it cannot take gets a `problem`."""

    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        if 0 < settings.max_length < LEAST_WINDOW:
            raise UserError(
                f"max_length={settings.max_length} is too short: {LEAST_WINDOW} is the least."
            )
        if settings.labels and not card.prompt:
            raise UserError("labels= is for a model that was trained with a prompt, as by stance.")
        card = replace(card, labels=settings.labels or card.labels)
        self.card, self.settings = card, settings
        self.task = task = _task(model, card, settings.max_length or card.max_length)
        if settings.fast and card.task not in ("classify", "tag"):
            raise UserError(f"fast=yes is for classify and tag, and this model is for {card.task}.")
        # 16 bits would round a number such as 2,003 to 2,000.
        precision = "fp32" if card.task == "regress" else settings.precision
        self._predict: Callable[[Sequence[Row]], list[Array]]
        if isinstance(task, PredictingTask):
            self._predict = FastPredictor(task) if settings.fast else Predictor(task, precision)
            results = task.results
        else:
            assert isinstance(task, CausalLM | Seq2Seq)
            self._generator, results = Generator(task, precision), _WRITTEN
        self.schema = pa.schema([*results, ("problem", pa.string())])

    def __call__(
        self, items: Sequence[str | Mapping[str, Any]], decoding: Prediction | None = None
    ) -> list[Row]:
        """Takes texts, or rows with `text`, and `pair` for a second text or a question."""
        if isinstance(items, str):
            raise UserError("Give a list of texts, and not one text.")
        given = (dict(item) if isinstance(item, Mapping) else {"text": item} for item in items)
        rows = [prepared(self.card.task, row, self.card.paired) for row in given]
        if self.card.prefixes:
            rows = [row if row.get("problem") else _prefixed(self.card, row) for row in rows]
        problems = [row.get("problem") or self._problem(row) for row in rows]
        sound = [row for row, problem in zip(rows, problems, strict=True) if not problem]
        found = iter(self._results(sound, decoding or self.settings))
        blank = dict.fromkeys(self.schema.names)
        return [blank | ({"problem": problem} if problem else next(found)) for problem in problems]

    def _problem(self, row: Row) -> str:
        task = self.task
        if isinstance(task, PredictingTask):
            return task.refusal(row)
        if isinstance(task, CausalLM):
            tokens, limit = len(task.encode_prompts([row["text"]])[0]), task.model.positions()
            if 0 < limit <= tokens:
                return f"{tokens:,} tokens, and the model takes {limit:,}"
            return "" if tokens else "no text"
        if self.card.prefixes:  # a later part of a long text would lack its prefix
            return task.refusal(row | {"label": ""})
        return ""

    def _results(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        task = self.task
        if not rows:
            return []
        if isinstance(task, PredictingTask):
            results: list[Row] = [{} for _ in rows]
            for paired in (False, True):  # a tokenizer takes pairs or single texts, but no mix
                own = [n for n, row in enumerate(rows) if (row.get("pair") is not None) == paired]
                for n, output in zip(own, self._predict([rows[n] for n in own]), strict=True):
                    results[n] = task.result(rows[n], output)
            return results
        parts = [
            _parts(task, r["text"]) if isinstance(task, Seq2Seq) else [r["text"]] for r in rows
        ]
        requests = [
            Request(part, decoding.seed, language=row.get("language"))
            for row, own in zip(rows, parts, strict=True)
            for part in own
        ]
        written = iter(self._generator(requests, decoding))
        by_row = ([next(written) for _ in own] for own in parts)
        return [
            {"output": " ".join(one.text for one in own), "ended": all(one.ended for one in own)}
            for own in by_row
        ]


def _kind_of(model: Model) -> Kind:
    config = model.config()
    architecture = (config.get("architectures") or [""])[0]
    for pattern, kind in _BY_ARCHITECTURE.items():
        if re.search(pattern, architecture):
            is_number = kind == "classify" and len(config.get("id2label", ())) == 1
            return "regress" if is_number else kind
    return "embed"


def _task(model: Model, card: Card, max_length: int) -> Task:
    if card.prompt:
        task = Cloze(model, max_length, card.labels, card.prompt, card.label_norm)
        task.check_prompt()
        return task
    if card.task == "embed":
        return embedding(model, max_length, card.pooling)
    if card.task == "seq2seq":
        return Seq2Seq(model, max_length, card.language)
    options: dict[str, Any] = {}
    if card.task in ("classify", "tag"):
        names = model.config().get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        options["labels"] = tuple(names[str(index)] for index in range(len(names)))
    elif card.task == "qa":
        options["abstains"] = card.abstains
    return _TASKS[card.task](model, max_length, **options)


def _prefixed(card: Card, row: Row) -> Row:
    """`Quest` is the prefix `quest:` too."""
    pair = row.get("pair") or row.get("prefix")
    head, _, rest = (f"{pair.rstrip(': ')}: {row['text']}" if pair else row["text"]).partition(":")
    if (prefix := f"{head.strip().lower()}:") not in card.prefixes:
        return row | {"problem": f"none of the prefixes {' '.join(card.prefixes)}"}
    return row | {"text": f"{prefix} {rest.strip()}"}


def _parts(task: Seq2Seq, text: str) -> list[str]:
    """A long text in parts that fit the model, each cut after a sentence where it can be."""
    room = task.limit - task.tokenizer.num_special_tokens_to_add() - 2
    if len(text.encode()) < room:
        return [text]
    encoded = windows(task, text, return_offsets_mapping=True, add_special_tokens=False)
    ends = [end for window in encoded["offset_mapping"] for _, end in window]
    cuts, at = [0], 0
    while len(ends) - at > room + 2:
        candidates = range(at + room, at + room // 2, -1)
        at = next((n for n in candidates if text[ends[n - 1] - 1] in ".!?。\n"), at + room)
        cuts.append(ends[at - 1])
    return [
        text[start:end].strip() for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)
    ]
