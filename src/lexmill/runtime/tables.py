"""Tables: Parquet shards with a declared schema, and an account of every row that was dropped.

A shard is one file that holds its own counts, so committing it is one atomic write.
"""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lexmill.runtime import storage, workers
from lexmill.runtime.steps import Facts, Step

GROUP_ROWS = 1024
SAMPLES = 3
SURVEYED = 1000
_REPETITIVE = {"topic", "stance", "subreddit", "language", "src_lang", "tgt_lang", "created"}
_TALLY_KEY = b"lexmill.tally"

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
type Output = Outcome | Aside | pa.Table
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
    with ExitStack() as stack:
        # Asides close first, so that a shard that exists has them.
        writer, tally = _open_writer(stack, uri, schema), Tally()
        asides: dict[str, pq.ParquetWriter] = {}
        folder, _, name = uri.rpartition("/")
        for output in gathered(outputs, schema):
            if isinstance(output, Rejected):
                tally.reject(output.reason, output.count, [output.sample])
            elif isinstance(output, Aside):
                if output.name not in asides:
                    place = f"{folder}/_{output.name}/{name}"
                    asides[output.name] = _open_writer(stack, place, output.rows.schema)
                asides[output.name].write_table(output.rows)
            elif len(output):
                tally.kept += len(output)
                writer.write_table(conform(output, schema))
        writer.add_key_value_metadata({_TALLY_KEY: json.dumps(tally.facts())})


def _open_writer(stack: ExitStack, uri: str, schema: pa.Schema) -> pq.ParquetWriter:
    stream = stack.enter_context(storage.write_atomically(uri))
    # Dictionaries and statistics of running text cost time and save nothing.
    short = [name for name in schema.names if name in _REPETITIVE]
    options = {"compression": "zstd", "use_dictionary": short, "write_statistics": short}
    return stack.enter_context(pq.ParquetWriter(stream, schema, **options))


def gathered(outputs: Iterable[Output], schema: pa.Schema) -> Iterator[Any]:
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
    if rows:
        yield pa.Table.from_pylist(rows, schema)


def sift(rows: pa.Table, reasons: Mapping[str, Any]) -> Generator[Rejected, None, pa.Table]:
    """Rejects each row for the first reason whose mask holds it, and returns the other rows."""
    kept = np.ones(len(rows), bool)
    shown = [rows[name] for name in ("text", "src", "tgt") if name in rows.column_names]
    for reason, mask in reasons.items():
        hits = np.flatnonzero(kept & np.asarray(mask))
        kept[hits] = False
        for number, index in enumerate(hits[:SAMPLES]):
            sample = " | ".join(str(column[index].as_py() or "") for column in shown)
            yield Rejected(reason, sample, 1 if number else max(len(hits) - SAMPLES + 1, 1))
    return rows if kept.all() else rows.filter(kept)


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """`rows` with the schema's columns alone. Those that they lack are null."""
    present = set(rows.column_names)
    columns = [rows[f.name] if f.name in present else pa.nulls(len(rows), f.type) for f in schema]
    return pa.table(columns, schema=schema)  # casts only where a type differs


def is_shard(file: pq.ParquetFile) -> bool:
    return _TALLY_KEY in (file.metadata.metadata or {})


def shard_facts(uri: str) -> Facts:
    with open_shard(uri) as shard:
        facts: Facts = json.loads(shard.metadata.metadata[_TALLY_KEY])
    return facts


def rejections(facts: Facts) -> Iterator[Rejected]:
    """What a table or shard rejected, for a later one that accounts for the same rows."""
    for reason, count in facts["rejected"].items():
        yield Rejected(reason, count=count)
        yield from (Rejected(reason, sample, 0) for sample in facts["samples"][reason])


def summarise(table: Step, shards: Iterable[str]) -> Facts:
    """The manifest of a table whose shards are all written."""
    total, sizes, names = Tally(), {}, list(shards)
    for name, facts in zip(names, survey(shard_facts, list(map(table.path, names))), strict=True):
        sizes[name] = facts["rows_kept"]
        total.kept += facts["rows_kept"]
        for reason, count in facts["rejected"].items():
            total.reject(reason, count, facts["samples"][reason])
    return {**total.facts(), "shards": sizes}


def survey[T](look: Callable[[str], T], uris: Sequence[str]) -> list[T]:
    """A brief look at each shard, in order. Of a crawl's 100,000, one by one would take hours."""

    def some(job: tuple[int, Sequence[str]]) -> tuple[int, list[T]]:
        if storage.is_local(job[1][0]):
            return job[0], list(map(look, job[1]))
        with ThreadPoolExecutor(16) as pool:
            return job[0], list(pool.map(look, job[1]))

    jobs = [(at, uris[at : at + SURVEYED]) for at in range(0, len(uris), SURVEYED)]
    is_large = len(jobs) > 10
    found = dict(workers.each(some, jobs, large=True) if is_large else map(some, jobs))
    return [seen for at in sorted(found) for seen in found[at]]


def write_table(table: Step, schema: pa.Schema, outcomes: Iterable[Output]) -> Facts:
    """Writes a table of one shard."""
    write_shard(table.path(shard_name(0)), schema, outcomes)
    return summarise(table, [shard_name(0)])


@contextmanager
def open_shard(uri: str) -> Iterator[pq.ParquetFile]:
    with storage.located(uri) as (filesystem, path), filesystem.open(path, "rb") as stream:
        yield pq.ParquetFile(stream)


def read_shard(uri: str) -> pa.Table:
    with open_shard(uri) as shard:
        return shard.read()


def shard_uris(*tables: Step) -> list[str]:
    """The shards that hold rows, as the manifests list them."""
    return [t.path(name) for t in tables for name, rows in t.facts()["shards"].items() if rows]


def schema_of(table: Step) -> pa.Schema:
    with open_shard(table.path(next(iter(table.facts()["shards"])))) as shard:
        return shard.schema_arrow.remove_metadata()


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


def spread[T](items: list[T], count: int) -> list[T]:
    """Evenly spaced, so that samples are not picked for looking good."""
    return items[:: max(len(items) // count, 1)][:count]


def batched[T](items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        yield batch
