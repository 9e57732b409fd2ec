"""`lexmill predict` for a log: a chance for each open question, and a question for each target."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import msgspec
import pyarrow as pa

from lexmill.formats.columns import Columns
from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.decoding import Decoding
from lexmill.inference.generator import Generator
from lexmill.inference.predictor import Predictor
from lexmill.inference.settings import Prediction
from lexmill.recipes.adaptive_questions import logs
from lexmill.recipes.adaptive_questions.generator import KEPT_RESPONSES, Generating, write
from lexmill.recipes.adaptive_questions.tracing import Chances, chances
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.progress import log
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Row

GENERATOR = "generator"
_ROWS = pa.schema(dict.fromkeys(["id", "text", "pair"], pa.string()))


class Tutor(Applied):
    """A row's `text` is a question, or such as `target=0.7`. Its `pair` is the history, as JSON."""

    results = pa.schema({"question": pa.string(), "chance": pa.float64()})

    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        super().__init__(model, card, settings)
        self._trace = Predictor(
            Chances(model, self.max_length, card.own["recall"]), settings.precision
        )

    def prepared(self, row: Row) -> Row:
        if (row := super().prepared(row)).get("problem"):
            return row
        try:
            past = msgspec.json.decode(row.get("pair") or "[]", type=list[tuple[str, bool]])
        except msgspec.DecodeError:
            return row | {"problem": 'a history that is not like [["a question", true]]'}
        row |= {
            "questions": [logs.as_question(own) for own, _ in past],
            "answers": [own for _, own in past],
        }
        if not row["text"].startswith("target="):
            return row | {"next": [logs.as_question(row["text"])]}
        if not re.fullmatch(
            r"0?[.,]\d+|[01]([.,]0*)?", target := row["text"].partition("=")[2].strip()
        ):
            return row | {"problem": "a target that is not from 0 to 1"}
        problem = "" if self.card.own["decode"] else "a target, and the model has no generator"
        return row | {"target": float(target.replace(",", ".")), "problem": problem}

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        if wanted := [row for row in rows if "next" not in row]:
            how = msgspec.convert(self.card.own["decode"], Decoding)
            penalty = max(how.repetition_penalty, decoding.repetition_penalty)
            how = replace(how, repetition_penalty=penalty)
            asked = [(row, [row["target"]]) for row in wanted]
            written = write(self._generate, how, asked, decoding.seed)
            for row, texts in zip(wanted, written, strict=True):
                row["next"] = texts
        found = zip(rows, chances(self._trace, rows), strict=True)
        return [{"question": row["next"][0], "chance": float(own[0])} for row, own in found]

    def plan_rows(self, plan: Plan, files: Sequence[InputFile], columns: Columns) -> Step:
        return plan.add("rows", read_open_rows, files, self.card.own["recall"])

    @cached_property
    def _generate(self) -> Generator:
        model = find_model(f"{self.model.location}/{GENERATOR}")
        return Generator(
            Generating(model, self.max_length, self.card.own["recall"]), self.settings.precision
        )


@step(version=1)
def read_open_rows(here: Step, files: Sequence[InputFile], recall: int) -> Facts:
    """Those without an answer, in the file's order, each with the responses before it."""
    responses = [own for own in logs.responses_in(files) if isinstance(own, logs.Response)]
    histories: dict[str, str] = {}
    for own in logs.by_learner(responses).values():
        histories.update(_histories(own, recall))
    if not histories:
        raise UserError("No row is open. Add rows with a question or a target, and no answer.")
    if len(histories) == len(responses):
        log.info("  No row has an answer in a column `correct`, so every learner counts as new.")
    rows = (
        {
            "id": own.learner,
            "text": own.question or (own.target and f"target={own.target}"),
            "pair": histories[own.id],
        }
        for own in responses
        if own.id in histories
    )
    return tables.write_table(here, _ROWS, rows)


def _histories(responses: Sequence[logs.Response], recall: int) -> Iterator[tuple[str, str]]:
    """Of one learner's old responses, only the last ones to the open question still count."""
    recent: deque[tuple[str, bool]] = deque()
    old: dict[str, deque[tuple[str, bool]]] = defaultdict(lambda: deque(maxlen=recall))
    for own in responses:
        if own.is_right is None:
            yield own.id, msgspec.json.encode([*old[own.question], *recent]).decode()
        elif own.question:
            recent.append((own.question, own.is_right))
            if len(recent) > KEPT_RESPONSES:
                oldest = recent.popleft()
                old[oldest[0]].append(oldest)
