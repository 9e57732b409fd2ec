"""`lexmill predict` for `mcq`: a text goes in, and its questions come out, with refined choices."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import IO

import pyarrow as pa

from lexmill.curate import parsing
from lexmill.formats import writing
from lexmill.formats.columns import Columns
from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.predictor import Predictor
from lexmill.inference.settings import Prediction
from lexmill.recipes.mcq import distractors
from lexmill.recipes.mcq.files import as_sciq, sciq_schema
from lexmill.recipes.mcq.sources import questions_in, read_texts
from lexmill.runtime import tables
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Plan, Step, read_versioned
from lexmill.runtime.tables import Row
from lexmill.tasks.classify import Classify

_QUESTION = {"question": pa.string(), "answer": pa.string(), "choices": pa.list_(pa.string())}


class Examiner(Applied):
    """The distractors are answers from the run's text, and from the same row."""

    results = pa.schema({"questions": pa.list_(pa.struct(_QUESTION | {"sentence": pa.string()}))})

    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        super().__init__(model, card, settings)
        parsing.require_pipeline(card.own["spacy"], "use another model")
        self._rank = Predictor(Classify(model, self.max_length), settings.precision)
        self._pools = read_versioned(f"{model.location}/{distractors.ANSWERS}")["pools"]

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        own, found = self.card.own, []
        for outcomes in questions_in(own["spacy"], [row["text"] for row in rows]):
            asked = [one for one in outcomes if isinstance(one, dict)]
            pools = {
                kind: [*self._pools.get(kind, ()), *new]
                for kind, new in distractors.pools_of(asked).items()
            }
            done = distractors.refined(
                self._rank, asked, pools, own["candidates"], own["choices"], decoding.seed
            )
            questions = [
                {"question": q["text"]} | {k: q[k] for k in ("answer", "choices", "sentence")}
                for q in done
                if isinstance(q, dict)
            ]
            found.append({"questions": questions})
        return found

    def plan_rows(self, plan: Plan, files: Sequence[InputFile], columns: Columns) -> Step:
        return plan.add("rows", read_texts, files, columns.text)

    def writers(self) -> Mapping[str, writing.Writer]:
        return {own: partial(self._write_questions, writing.TABLES[own]) for own in ("csv", "tsv")}

    def _write_questions(
        self, write: writing.Writer, stream: IO[bytes], _: pa.Schema, parts: Iterable[pa.Table]
    ) -> None:
        """A row for each question, as in the run's own CSV files."""
        lists = (own for part in parts for own in part["questions"].to_pylist())
        rows = (as_sciq(one | {"text": one["question"]}) for own in lists for one in own or ())
        schema = sciq_schema(self.card.own["choices"])
        write(stream, schema, tables.gathered(rows, schema))
