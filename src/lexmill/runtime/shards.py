"""Makes a table shard by shard: on Ray Data, or in this process if the work is small.

Either way the function sees the same shards and writes the same files, and a shard that exists is
not made again.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lexmill.runtime import cluster, progress, storage, tables, workers
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step
from lexmill.runtime.tables import Output, Row

# Ray takes seconds to start, so less work than this is done sooner without it.
RAY_ROWS, RAY_MODEL_ROWS = 200_000, 20_000


def stable_hash(text: str) -> int:
    """A 63-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def map_shards[T](
    table: Step,
    schema: pa.Schema,
    sources: Sequence[T],
    function: Callable[[T], Iterable[Output]],
    *,
    large: bool = False,
    uses_model: bool = False,
) -> Facts:
    """Writes one shard for each source, from what `function` yields for it."""
    # One process already uses every core for a model, but only one GPU.
    large = large or (uses_model and cluster.local_gpus() > 1)
    write = _ShardWriter(table, schema, lambda _, source: function(source))
    jobs = [(index, sources[index]) for index in _pending(table, len(sources))]
    reports = workers.each(write, jobs, large=large, uses_model=uses_model)
    return _finish(table, len(sources), len(jobs), reports)


def map_table(
    table: Step,
    schema: pa.Schema,
    source: Step,
    function: Callable[[Iterator[Row]], Iterable[Output]],
    *,
    uses_model: bool = False,
) -> Facts:
    """Writes one shard for each shard of `source`, from what `function` yields for its rows."""
    return map_shards(
        table,
        schema,
        tables.shard_uris(source),
        lambda uri: function(tables.shard_rows(uri)),
        large=tables.count_rows(source) > (RAY_MODEL_ROWS if uses_model else RAY_ROWS),
        uses_model=uses_model,
    )


def map_shuffled[T](
    table: Step,
    schema: pa.Schema,
    sources: Sequence[T],
    split: Callable[[T], tuple[pa.Table, Any]],
    function: Callable[[int, pa.Table | None], Iterable[Output]],
    *,
    shards: int,
    large: bool,
    few_rows: bool = False,
) -> Facts:
    """Writes each shard from its number and the rows sent to it, or None if there are none.

    `split` gives a source's rows, and for each the number of the shard that it is sent to. With
    `few_rows`, each shard's worker reads them all: Ray's shuffle takes seconds to start.
    """
    if few_rows:
        direct = partial(_unshuffled, sources, split, function)
        return map_shards(table, schema, range(shards), direct, large=large)
    pending = _pending(table, shards)
    write = _ShardWriter(table, schema, function)

    def reports() -> Iterator[workers.Report]:
        mark = partial(_marked, split, np.array(pending))
        yield from workers.each_bucket(mark, write, sources if pending else [], large=large)
        yield from workers.each(write, [(n, None) for n in _pending(table, shards)], large=large)

    return _finish(table, shards, len(pending), reports())


def map_buckets(
    table: Step,
    schema: pa.Schema,
    sources: Sequence[Step],
    key: str,
    function: Callable[[list[Row]], Iterable[Output]],
) -> Facts:
    """Shuffles tables so that rows with the same integer `key` meet in one call of `function`.

    The rows come sorted by id. The number of buckets follows from the number of rows alone: small
    enough shards that a slow step after this one loses little to a kill, but not too many files.
    """
    rows = tables.count_rows(*sources)
    count = max(min(math.ceil(rows / 256), 1024), math.ceil(rows / RAY_ROWS))

    def split(uri: str) -> tuple[pa.Table, Any]:
        shard = tables.read_shard(uri)
        return shard, shard[key].to_numpy() % count

    def reduce(_: int, bucket: pa.Table | None) -> Iterable[Output]:
        return function(bucket.sort_by("id").to_pylist() if bucket else [])

    uris = tables.shard_uris(*sources)
    return map_shuffled(table, schema, uris, split, reduce, shards=count, large=rows > RAY_ROWS)


@dataclass(frozen=True)
class _ShardWriter:
    table: Step
    schema: pa.Schema
    function: Callable[[int, Any], Iterable[Output]]

    def __call__(self, job: tuple[int, Any]) -> workers.Report:
        try:
            uri = self.table.path(tables.shard_name(job[0]))
            tables.write_shard(uri, self.schema, self.function(*job))
        except UserError as error:
            return error
        return 1


def _pending(table: Step, count: int) -> list[int]:
    written = set(storage.names_in(table.folder))
    return [index for index in range(count) if tables.shard_name(index) not in written]


def _finish(table: Step, count: int, pending: int, reports: Iterable[workers.Report]) -> Facts:
    with progress.bar(table.name, count, "shard", done=count - pending) as bar:
        for report in reports:
            if isinstance(report, UserError):
                raise report
            bar.update(report)
    return tables.summarise(table, map(tables.shard_name, range(count)))


def _unshuffled[T](
    sources: Sequence[T],
    split: Callable[[T], tuple[pa.Table, Any]],
    function: Callable[[int, pa.Table | None], Iterable[Output]],
    number: int,
) -> Iterable[Output]:
    parts = [rows.filter(numbers == number) for rows, numbers in map(split, sources)]
    return function(number, pa.concat_tables(parts) if any(parts) else None)


def _marked[T](split: Callable[[T], tuple[pa.Table, Any]], pending: Any, source: T) -> pa.Table:
    rows, numbers = split(source)
    marked = rows.append_column("_bucket", pa.array(numbers, pa.int32()))
    return marked.filter(np.isin(numbers, pending))
