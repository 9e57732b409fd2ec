"""`lexmill predict` for a log: a chance for each open question, and a question for each target."""

import re
from collections.abc import Sequence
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
from lexmill.recipes.adaptive_questions.generator import Generating, write
from lexmill.recipes.adaptive_questions.tracing import Chances, chances
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Row

GENERATOR, SHOWN_RESPONSES = "generator", 256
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
        if not re.fullmatch(r"0?[.,]\d+|[01]([.,]0*)?", target := row["text"][7:].strip()):
            return row | {"problem": "a target that is not from 0 to 1"}
        problem = "" if self.card.own["decode"] else "a target, and the model has no generator"
        return row | {"target": float(target.replace(",", ".")), "problem": problem}

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        if wanted := [row for row in rows if "next" not in row]:
            how = msgspec.convert(self.card.own["decode"], Decoding)
            how = replace(
                how, repetition_penalty=max(how.repetition_penalty, decoding.repetition_penalty)
            )
            for row, own in zip(
                wanted,
                write(self._generate, how, [(r, [r["target"]]) for r in wanted], decoding.seed),
                strict=True,
            ):
                row["next"] = own
        found = zip(rows, chances(self._trace, rows), strict=True)
        return [{"question": row["next"][0], "chance": float(own[0])} for row, own in found]

    def plan_rows(self, plan: Plan, files: Sequence[InputFile], columns: Columns) -> Step:
        return plan.add("rows", read_open_rows, files)

    @cached_property
    def _generate(self) -> Generator:
        model = find_model(f"{self.model.location}/{GENERATOR}")
        return Generator(
            Generating(model, self.max_length, self.card.own["recall"]), self.settings.precision
        )


@step(version=1)
def read_open_rows(here: Step, files: Sequence[InputFile]) -> Facts:
    """Those without an answer, in the file's order, each with the responses before it."""
    responses, histories = [r for r in logs.responses_in(files) if isinstance(r, logs.Response)], {}
    for own in logs.by_learner(responses).values():
        past: list[tuple[str, bool]] = []
        for one in own:
            if one.is_right is None:  # of old responses, only those to this question still count
                old = [pair for pair in past[:-SHOWN_RESPONSES] if pair[0] == one.question]
                histories[one.id] = msgspec.json.encode(old + past[-SHOWN_RESPONSES:]).decode()
            elif one.question:
                past.append((one.question, one.is_right))
    if not histories:
        raise UserError(
            "Every row has its answer. Add rows with a question or a target, and no answer."
        )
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
