"""Makes a table from rows that are read one by one out of files and archives."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from lexmill.runtime import dumps
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step
from lexmill.runtime.tables import Outcome, Rejected

BLOCK_ROWS, BLOCK_CHARS = 2048, 4 << 20

Rows = Callable[[dumps.Source], Iterable[Outcome]]
"""Gives the rows of the files that are read together."""


def read_table(here: Step, schema: pa.Schema, rows: Rows, sources: Sequence[dumps.Source]) -> Facts:
    facts = dumps.map_dumps(here, dumps.Reader(schema, partial(_blocks, rows), iter), sources)
    if not facts["rows_kept"]:
        files = [str(file) for source in sources for file in source]
        raise UserError(f"There are no rows in {', '.join(files[:3])}.")
    return facts


def _blocks(rows: Rows, source: dumps.Source) -> Iterator[list[Outcome]]:
    block: list[Outcome] = []
    size = 0
    for row in rows(source):
        block.append(row)
        size += 0 if isinstance(row, Rejected) else len(row.get("text") or "")
        if len(block) == BLOCK_ROWS or size > BLOCK_CHARS:
            yield block
            block, size = [], 0
    if block:
        yield block
