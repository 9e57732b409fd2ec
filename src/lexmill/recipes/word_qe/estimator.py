"""A trained model of `word-qe` on users' translations."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import IO

import pyarrow as pa

from lexmill.formats import wmt
from lexmill.formats.columns import Columns
from lexmill.formats.writing import Writer
from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.predictor import Predictor
from lexmill.inference.settings import Prediction
from lexmill.recipes.word_qe.task import GapTag
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Plan, Step
from lexmill.runtime.tables import Row

LAYOUTS = tuple(Columns(source, mt) for source in wmt.SOURCE_NAMES for mt in wmt.MT_NAMES)
SCORES = pa.schema({f"{kind}_scores": pa.list_(pa.float64()) for kind in wmt.KINDS})


class Estimator(Applied):
    """A score is the chance of BAD. The card has each kind's threshold."""

    results = pa.schema([*wmt.TAGS, *SCORES])
    has_pair = True

    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        super().__init__(model, card, settings)
        self._predict = Predictor(
            GapTag(model, self.max_length, head=card.head), settings.precision
        )

    def prepared(self, row: Row) -> Row:
        """An empty translation is one gap."""
        return row if row.get("pair") == "" and row.get("text") else super().prepared(row)

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        scores = map(self._predict.task.result, rows, self._predict(rows))
        return [tags_of(own, self.card.own) | own for own in scores]

    def plan_rows(self, plan: Plan, files: Sequence[InputFile], columns: Columns) -> Step:
        if not (sets := wmt.group_files(files)):
            return super().plan_rows(plan, files, columns)
        return plan.add("rows", wmt.read_sets, wmt.unlabelled(sets, files))

    def writers(self) -> Mapping[str, Writer]:
        parts = {part: part for part in wmt.TAG_FILES} | {"src_tags": "source_tags"}
        return {suffix: partial(_write, part) for suffix, part in parts.items()}


def tags_of(scores: Row, thresholds: Mapping[str, float]) -> Row:
    return {
        f"{kind}_tags": [
            "BAD" if own > thresholds[kind] else "OK" for own in scores[f"{kind}_scores"]
        ]
        for kind in wmt.KINDS
    }


def _write(part: str, stream: IO[bytes], schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    rows = (row for table in parts for row in table.select(wmt.TAGS.names).to_pylist())
    wmt.write_tags(part, stream, rows)
