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
    """Rows that were read and not kept, and the text of one of them."""

    reason: str
    sample: str = ""
    count: int = 1


@dataclass(frozen=True)
class Aside:
    """Rows for a second table, which lies in the folder `_NAME` inside the first."""

    name: str
    rows: pa.Table


Outcome = Row | Rejected
Output = Outcome | Aside | pa.Table
"""What a shard is written from. Many rows at once come as an Arrow table."""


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


def write_shard(uri: str, schema: pa.Schema, outputs: Iterable[Output]) -> None:
    """Streams rows into a shard, and counts the rejected ones."""
    tally = Tally()
    folder, _, name = uri.rpartition("/")
    with (
        storage.write_atomically(uri) as stream,
        pq.ParquetWriter(stream, schema, **_parquet_options(schema)) as writer,
    ):
        for output in _gathered(outputs, schema):
            if isinstance(output, Rejected):
                tally.reject(output.reason, output.count, [output.sample])
            elif isinstance(output, Aside):  # before the shard, so that a shard implies its aside
                write_shard(f"{folder}/_{output.name}/{name}", output.rows.schema, [output.rows])
            elif len(output):
                tally.kept += len(output)
                writer.write_table(output.select(schema.names).cast(schema))
        writer.add_key_value_metadata({_TALLY_KEY: json.dumps(tally.facts())})


def _parquet_options(schema: pa.Schema) -> dict[str, Any]:
    # Dictionaries and statistics of running text cost time and save nothing.
    short = [name for name in schema.names if name not in ("id", "text", "src", "tgt", "url")]
    return {"compression": "zstd", "use_dictionary": short, "write_statistics": short}


def _gathered(outputs: Iterable[Output], schema: pa.Schema) -> Iterator[Any]:
    """`outputs`, with single rows gathered into Arrow tables."""
    rows: list[Row] = []
    for output in outputs:
        if isinstance(output, dict):
            rows.append(output)
        if rows and (len(rows) == GROUP_ROWS or isinstance(output, pa.Table)):
            yield pa.Table.from_pylist(rows, schema)
            rows = []
        if not isinstance(output, dict):
            yield output
    yield pa.Table.from_pylist(rows, schema)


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
