"""Code-switching: a text in one language with its pair in the other, both ways in one batch."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import torch

from lexmill.formats.examples import SCHEMA
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Batch, Losses, Network, TrainableTask
from lexmill.tasks.batching import size_of

_SWITCHED = pa.schema({"text": pa.string(), "parts": pa.list_(pa.struct(SCHEMA))})


@step(version=1)
def switch_codes(here: Step, rows: Step, english: Step, key: str) -> Facts:
    """A text keeps its own label or answer, and takes the pair of the other language."""

    def switched() -> Iterator[Row]:
        for own, original in _matched(rows, english, key):
            parts = [own | {"pair": original["pair"]}, original | {"pair": own["pair"]}]
            yield {"text": own["text"], "parts": parts}

    return tables.write_table(here, _SWITCHED, switched())


@dataclass(frozen=True, kw_only=True)
class Switched(TrainableTask):
    """Trains as `plain` does. All windows of a row's `parts` are one example, and share a batch."""

    plain: TrainableTask

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({"parts": pa.list_(pa.struct(self.plain.schema)), "size": pa.int32()})

    def build(self, dtype: torch.dtype) -> Network:
        return replace(self.plain, model=self.model).build(dtype)

    def refusal(self, row: Row) -> str:
        return next(filter(None, map(self.plain.refusal, row["parts"])), "")

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        examples = self.plain.encode([part for row in rows for part in row["parts"]])
        for index, run in itertools.groupby(examples, lambda example: example["row"] // 2):
            parts = list(run)
            yield {"row": index, "parts": parts, "size": sum(map(size_of, parts))}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        return self.plain.collate(network, [part for one in examples for part in one["parts"]])

    def loss(self, network: Network, batch: Batch) -> Losses:
        return self.plain.loss(network, batch)


def _matched(rows: Step, english: Step, key: str) -> Iterator[tuple[Row, Row]]:
    """Questions match by their ids. Rows of NLI have none, and match by their order."""
    originals = list(tables.read_rows(english))
    by_id = {row["id"]: row for row in originals if row["answers"] is not None}
    if not by_id and tables.count_rows(rows) != len(originals):
        raise UserError(
            f"{key} has {tables.count_rows(rows):,} rows, and its English original has "
            f"{len(originals):,}. Code-switching needs the same rows in the same order."
        )
    for number, row in enumerate(tables.read_rows(rows)):
        original = by_id.get(row["id"]) if by_id else originals[number]
        if original is None or original["label"] != row["label"]:
            raise UserError(
                f"{key}, row {row['id']}: the English original has no such id, or another label. "
                "Code-switching needs the same rows in both; or set switch=no."
            )
        yield row, original
