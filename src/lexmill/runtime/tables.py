"""Tables: Parquet shards with a declared schema, and an account of every row that was dropped.

A shard is one file that holds its own counts, so committing it is one atomic write.
"""

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lexmill.runtime import storage
from lexmill.runtime.steps import Facts, Step

GROUP_ROWS = 1024
SAMPLES = 3
_TALLY_KEY = b"lexmill.tally"

T = TypeVar("T")
Row = dict[str, Any]


@dataclass(frozen=True)
class Rejected:
    """A row that was read and not kept."""

    reason: str
    sample: str = ""


Outcome = Row | Rejected


@dataclass
class Tally:
    kept: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    samples: dict[str, list[str]] = field(default_factory=dict)

    def reject(self, reason: str, count: int, samples: Sequence[str]) -> None:
        self.rejected[reason] += count
        shown = self.samples.setdefault(reason, [])
        shown += [sample[:300] for sample in samples if sample][: SAMPLES - len(shown)]

    def facts(self) -> Facts:
        return {
            "rows_read": self.kept + self.rejected.total(),
            "rows_kept": self.kept,
            "rejected": dict(self.rejected.most_common()),
            "samples": self.samples,
        }


def shard_name(index: int) -> str:
    return f"part-{index:06d}.parquet"


def write_shard(uri: str, schema: pa.Schema, outcomes: Iterable[Outcome]) -> None:
    """Streams rows into a shard, and counts the rejected ones."""
    tally = Tally()
    rows: list[Row] = []
    with (
        storage.write_atomically(uri) as stream,
        pq.ParquetWriter(stream, schema, compression="zstd") as writer,
    ):
        for outcome in outcomes:
            if isinstance(outcome, Rejected):
                tally.reject(outcome.reason, 1, [outcome.sample])
                continue
            tally.kept += 1
            rows.append(outcome)
            if len(rows) == GROUP_ROWS:
                writer.write_table(pa.Table.from_pylist(rows, schema))
                rows.clear()
        if rows:
            writer.write_table(pa.Table.from_pylist(rows, schema))
        writer.add_key_value_metadata({_TALLY_KEY: json.dumps(tally.facts())})


def summarise(table: Step, shards: int) -> Facts:
    """The manifest of a table whose shards are all written."""
    total = Tally()
    sizes = {}
    for name in map(shard_name, range(shards)):
        with open_shard(table.path(name)) as shard:
            facts = json.loads(shard.metadata.metadata[_TALLY_KEY])
        sizes[name] = facts["rows_kept"]
        total.kept += facts["rows_kept"]
        for reason, count in facts["rejected"].items():
            total.reject(reason, count, facts["samples"][reason])
    return {**total.facts(), "shards": sizes}


def write_table(table: Step, schema: pa.Schema, outcomes: Iterable[Outcome]) -> Facts:
    """Writes a table of one shard."""
    write_shard(table.path(shard_name(0)), schema, outcomes)
    return summarise(table, 1)


@contextmanager
def open_shard(uri: str) -> Iterator[pq.ParquetFile]:
    filesystem, path = storage.locate(uri)
    with filesystem.open(path, "rb") as stream:
        yield pq.ParquetFile(stream)


def shard_uris(*tables: Step) -> list[str]:
    """The shards that hold rows, as the manifests list them."""
    return [t.path(name) for t in tables for name, rows in t.facts()["shards"].items() if rows]


def count_rows(*tables: Step) -> int:
    return sum(table.facts()["rows_kept"] for table in tables)


def shard_rows(
    uri: str, columns: Sequence[str] | None = None, where: tuple[str, Any] | None = None
) -> Iterator[Row]:
    """`where` is a column and the value that a row must have in it."""
    with open_shard(uri) as shard:
        for batch in shard.iter_batches(GROUP_ROWS, columns=columns):
            wanted = batch.filter(pc.field(where[0]) == where[1]) if where else batch
            yield from wanted.to_pylist()


def read_rows(
    table: Step, columns: Sequence[str] | None = None, where: tuple[str, Any] | None = None
) -> Iterator[Row]:
    for uri in shard_uris(table):
        yield from shard_rows(uri, columns, where)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        yield batch
