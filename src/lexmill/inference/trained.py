"""A model for one of the standard tasks, with its results as users see them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from lexmill.formats.columns import Kind
from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.fast import FastPredictor
from lexmill.inference.generator import Generator, Request
from lexmill.inference.predictor import Predictor
from lexmill.inference.settings import Prediction
from lexmill.runtime.models import Model
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array, PredictingTask, Task
from lexmill.tasks.batching import windows
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.classify import Classify, Regress
from lexmill.tasks.cloze import Cloze
from lexmill.tasks.embed import embedding
from lexmill.tasks.head import Head
from lexmill.tasks.masked import MaskedLM
from lexmill.tasks.qa import QA
from lexmill.tasks.seq2seq import Seq2Seq
from lexmill.tasks.tag import Tag

_TASKS: dict[Kind, type[Task]] = {
    "classify": Classify,
    "regress": Regress,
    "tag": Tag,
    "qa": QA,
    "causal_lm": CausalLM,
    "masked_lm": MaskedLM,
}
_WRITTEN = pa.schema({"output": pa.string(), "ended": pa.bool_()})


class TrainedModel(Applied):
    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        is_standard = card.task in ("classify", "tag") and card.head == Head()
        super().__init__(model, card, settings, "fast" * is_standard, "labels" * bool(card.prompt))
        self.card = card = replace(card, labels=settings.labels or card.labels)
        self.task = task = self.own_task()
        may_pair = card.task in ("classify", "regress") or bool(card.prefixes)
        self.has_pair = card.task == "qa" or (may_pair and card.paired is not False)
        # 16 bits would round a number such as 2,003 to 2,000.
        precision = "fp32" if card.task == "regress" else settings.precision
        self._predict: Callable[[Sequence[Row]], list[Array]]
        if isinstance(task, PredictingTask):
            self._predict = FastPredictor(task) if settings.fast else Predictor(task, precision)
            self.results = task.results
        else:
            assert isinstance(task, CausalLM | Seq2Seq)
            self.generator, self.results = Generator(task, precision), _WRITTEN

    def own_task(self) -> Task:
        return task_of(self.model, self.card, self.max_length)

    def prepared(self, row: Row) -> Row:
        row = super().prepared(row)
        if self.card.prefixes and not row.get("problem"):
            row = _prefixed(self.card, row)
        return row if row.get("problem") else row | {"problem": self._problem(row)}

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

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        task = self.task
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
            one
            for row, own in zip(rows, parts, strict=True)
            for one in self.requests(row, own, decoding)
        ]
        beams = decoding.beams or (1 if decoding.temperature else self.card.beams)
        written = iter(self.generator(requests, replace(decoding, beams=beams)))
        by_row = ([next(written) for _ in own] for own in parts)
        return [
            {"output": " ".join(one.text for one in own), "ended": all(one.ended for one in own)}
            for own in by_row
        ]

    def requests(self, row: Row, parts: Sequence[str], decoding: Prediction) -> list[Request]:
        return [Request(part, decoding.seed, language=row.get("language")) for part in parts]


def task_of(model: Model, card: Card, max_length: int) -> Task:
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
        options |= {"head": card.head} if card.task == "tag" else {}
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
