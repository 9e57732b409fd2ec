"""`lexmill predict` for `cast`: a table goes in, and the same table with new headers comes out."""

import csv
import io
import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import IO, Any

import msgspec
import pyarrow as pa

from lexmill.formats import writing
from lexmill.formats.archives import open_members
from lexmill.formats.cells import as_cell
from lexmill.formats.columns import Columns
from lexmill.formats.grids import read_grid
from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.generator import Generator
from lexmill.inference.settings import Prediction
from lexmill.inference.translating import outputs
from lexmill.recipes.cast import headers
from lexmill.recipes.cast.settings import Graph
from lexmill.recipes.cast.task import Headers
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.settings import override
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Row


def card_of(task: Headers, beams: int, values: int) -> Card:
    own = {"languages": task.languages, "has_context": task.has_context, "graph": task.graph}
    return Card(
        "seq2seq",
        task.max_length,
        beams=beams,
        recipe="cast",
        own=msgspec.to_builtins(own | {"values": values}),
    )


class HeaderTranslator(Applied):
    results = pa.schema({"output": pa.string(), "ended": pa.bool_()})

    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        super().__init__(model, card, settings)
        own, graph = card.own, msgspec.convert(card.own["graph"], Graph | None)
        self._task = Headers(
            model, self.max_length, "", tuple(own["languages"]), own["has_context"], graph
        )
        self._generate = Generator(self._task, settings.precision)

    def prepared(self, row: Row) -> Row:
        if (row := super().prepared(row)).get("problem"):
            return row
        return row | {"problem": self._task.refusal(row | {"label": ""})}

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        """A header without letters, such as a year, stays. So does one that gets nothing."""
        beams = decoding.beams or (1 if decoding.temperature else self.card.beams)
        found = outputs(self._generate, override(decoding, {"beams": beams}), rows)
        return [
            {"output": own.text, "ended": own.ended}
            if own.text and any(map(str.isalpha, row["text"]))
            else {"output": row["text"], "ended": True}
            for row, own in zip(rows, found, strict=True)
        ]

    def plan_rows(self, plan: Plan, files: Sequence[InputFile], columns: Columns) -> Step:
        if len(files) > 1:
            raise UserError("cast translates one table at a time. Name one file.")
        self._table = files[0]
        return plan.add("rows", read_table_headers, files[0], self.card.own["values"])

    def writers(self) -> Mapping[str, writing.Writer]:
        return {suffix: partial(self._write_table, suffix) for suffix in ("csv", "tsv")}

    def _write_table(
        self, suffix: str, stream: IO[bytes], schema: pa.Schema, parts: Iterable[pa.Table]
    ) -> None:
        """The cells stay as they are, and so does the separator if the extension does."""
        found = [row["output"] for part in parts for row in part.to_pylist()]
        text = io.TextIOWrapper(stream, "utf-8-sig" if suffix == "csv" else "utf-8", newline="")
        with open_members(self._table) as members, read_grid(member := next(members)) as grid:
            dialect: dict[str, Any] = {"delimiter": "," if suffix == "csv" else "\t"}
            dialect = grid.dialect if member.suffix == suffix else dialect
            header = [
                old if new in (None, old) else as_cell(" ".join(new.split()))
                for old, new in zip(grid.header, found, strict=True)
            ]
            writer = csv.writer(text, lineterminator="\n", **dialect)
            writer.writerows(itertools.chain(grid.above, [header], grid.rows))
        text.detach()


@step(version=1)
def read_table_headers(here: Step, file: InputFile, count: int) -> Facts:
    with open_members(file) as members:
        if not (member := next(members, None)) or member.name != file.name:
            raise UserError(f"{file} is an archive. Unpack it, and name one table.")
        with read_grid(member) as grid:
            values = headers.drawn_values(grid.header, grid.rows, count)
    rows = (
        {"id": str(at + 1), "text": text, "pair": headers.context(grid.header, at, values[at])}
        for at, text in enumerate(grid.header)
    )
    return tables.write_table(here, headers.SCHEMA, rows)
