"""Copies of tables with fewer rows or more, in which a step can be tried."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from lexmill.runtime import storage, tables
from lexmill.runtime.steps import MANIFEST, Facts, Step, write_versioned


def with_tables(value: Any, change: Callable[[Step], Step]) -> Any:
    """A step's arguments with each table changed. One inside a dataclass is part of a model."""
    if isinstance(value, Step):
        return change(value) if "shards" in value.facts() else value
    if isinstance(value, dict):
        return {key: with_tables(own, change) for key, own in value.items()}
    if type(value) in (list, tuple):
        return type(value)(with_tables(own, change) for own in value)
    return value


def first_rows(table: Step, count: int, scratch: str) -> Step:
    if tables.count_rows(table) <= count:
        return table
    cut = replace(table, folder=f"{scratch}/cut/{count}/{table.name}-{table.digest}")
    if not cut.is_done():
        rows = _head(table, count)
        write_versioned(cut.path(MANIFEST), table.facts() | _as_table(cut, rows))
    return cut


def repeat_rows(table: Step, count: int) -> None:
    """Fills a table up to so many rows with copies of its own."""
    rows, facts = _head(table, count), table.facts()
    repeated = pa.concat_tables([rows] * -(-count // len(rows))).slice(0, count)
    for name in facts["shards"]:
        storage.remove(table.path(name))
    write_versioned(table.path(MANIFEST), facts | _as_table(table, repeated.combine_chunks()))


def _head(table: Step, count: int) -> pa.Table:
    def batches() -> Iterator[pa.RecordBatch]:
        left = count
        for uri in tables.shard_uris(table):
            with tables.open_shard(uri) as shard:
                for batch in shard.iter_batches(tables.GROUP_ROWS):
                    yield batch.slice(0, left)
                    if (left := left - len(batch)) <= 0:
                        return

    return pa.Table.from_batches(batches()).replace_schema_metadata()


def _as_table(table: Step, rows: pa.Table) -> Facts:
    groups = (rows.slice(at, tables.GROUP_ROWS) for at in range(0, len(rows), tables.GROUP_ROWS))
    return tables.write_table(table, rows.schema, groups)
