"""Runs a function over the shards of a table: on Ray Data, or in this process if the work is small.

Either way the function sees the same shards and writes the same files, and a shard that exists is
not made again.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from lexmill.runtime import cluster, progress, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step
from lexmill.runtime.tables import Outcome, Row

T = TypeVar("T")

# Ray takes 5 to 9 seconds to start, so less work than this is done sooner without it.
RAY_BYTES = 64 << 20
RAY_ROWS = 200_000


def stable_hash(text: str) -> int:
    """A 63-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def map_shards(
    table: Step,
    schema: pa.Schema,
    sources: Sequence[T],
    function: Callable[[T], Iterable[Outcome]],
    *,
    large: bool = False,
    uses_model: bool = False,
) -> Facts:
    """Writes one shard for each source, from what `function` yields for it."""
    pending = _pending(table, len(sources))
    write = _ShardWriter(table, schema, function)
    jobs = [(index, sources[index]) for index in pending]
    # One process already uses every core for a model, but only one GPU.
    large = cluster.local_gpus() > 1 if uses_model else large
    if jobs and cluster.wanted(large=large and len(jobs) > 1):
        finished = _on_ray(write, jobs, uses_model)
    else:
        finished = (write(*job) for job in jobs)
    return _finish(table, len(sources), len(pending), finished)


def map_table(
    table: Step,
    schema: pa.Schema,
    source: Step,
    function: Callable[[Iterator[Row]], Iterable[Outcome]],
    *,
    uses_model: bool = False,
) -> Facts:
    """Writes one shard for each shard of `source`, from what `function` yields for its rows."""
    large = tables.count_rows(source) > RAY_ROWS
    read = partial(_with_rows, function)
    uris = tables.shard_uris(source)
    return map_shards(table, schema, uris, read, large=large, uses_model=uses_model)


def map_buckets(
    table: Step,
    schema: pa.Schema,
    sources: Sequence[Step],
    key: str,
    function: Callable[[list[Row]], Iterable[Outcome]],
) -> Facts:
    """Shuffles tables so that rows with the same integer `key` meet in one call of `function`.

    The rows come sorted by id. The number of buckets follows from the number of rows alone: small
    enough shards that a slow step after this one loses little to a kill, but not too many files.
    """
    rows = tables.count_rows(*sources)
    count = max(min(math.ceil(rows / 256), 1024), math.ceil(rows / RAY_ROWS))
    pending = _pending(table, count)
    write = _ShardWriter(table, schema, partial(_with_sorted_rows, function))
    mark = partial(_mark_buckets, key, count, pending)
    uris = tables.shard_uris(*sources)
    if pending and cluster.wanted(large=rows > RAY_ROWS):
        finished = _shuffle_on_ray(write, mark, uris)
    else:
        finished = _shuffle_here(write, mark, uris if pending else [])

    def with_empty_buckets() -> Iterator[UserError | None]:
        yield from finished
        for index in _pending(table, count):
            yield write(index, schema.empty_table())

    return _finish(table, count, len(pending), with_empty_buckets())


@dataclass(frozen=True)
class _ShardWriter:
    table: Step
    schema: pa.Schema
    function: Callable[[Any], Iterable[Outcome]]

    def __call__(self, index: int, source: Any) -> UserError | None:
        """Returns a user's mistake, so that the other shards finish and Ray logs no traceback."""
        try:
            uri = self.table.path(tables.shard_name(index))
            tables.write_shard(uri, self.schema, self.function(source))
        except UserError as error:
            return error
        return None


def _pending(table: Step, count: int) -> list[int]:
    written = set(storage.names_in(table.folder))
    return [index for index in range(count) if tables.shard_name(index) not in written]


def _finish(table: Step, count: int, pending: int, finished: Iterable[UserError | None]) -> Facts:
    with progress.bar(table.name, count, "shard", done=count - pending) as bar:
        for error in finished:
            if error:
                raise error
            bar.update()
    return tables.summarise(table, count)


def _with_rows(function: Callable[[Iterator[Row]], T], uri: str) -> T:
    return function(tables.shard_rows(uri))


def _with_sorted_rows(function: Callable[[list[Row]], T], bucket: pa.Table) -> T:
    return function(bucket.sort_by("id").to_pylist())


def _mark_buckets(key: str, count: int, pending: list[int], rows: pa.Table) -> pa.Table:
    buckets = rows[key].to_numpy() % count
    return rows.append_column("_bucket", pa.array(buckets)).filter(np.isin(buckets, pending))


def _read_shard(uri: str) -> pa.Table:
    with tables.open_shard(uri) as shard:
        return shard.read()


def _shuffle_here(
    write: _ShardWriter, mark: Callable[[pa.Table], pa.Table], uris: list[str]
) -> Iterator[UserError | None]:
    if not uris:
        return
    rows = pa.concat_tables(mark(_read_shard(uri)) for uri in uris).sort_by("_bucket")
    found = np.unique(rows["_bucket"].to_numpy(), return_index=True, return_counts=True)
    for index, start, size in zip(*found, strict=True):
        yield write(int(index), rows.slice(start, size).drop_columns("_bucket"))


def _shuffle_on_ray(
    write: _ShardWriter, mark: Callable[[pa.Table], pa.Table], uris: list[str]
) -> Iterator[UserError | None]:
    def read(batch: pa.Table) -> pa.Table:
        return mark(_read_shard(batch["item"][0].as_py()))

    def commit(rows: pa.Table) -> pa.Table:
        return _report(write(rows["_bucket"][0].as_py(), rows.drop_columns("_bucket")))

    marked = _dataset(uris).map_batches(read, batch_size=1, batch_format="pyarrow")
    return _errors(marked.groupby("_bucket").map_groups(commit, batch_format="pyarrow"))


def _on_ray(
    write: _ShardWriter, jobs: list[tuple[int, Any]], uses_model: bool
) -> Iterator[UserError | None]:
    import ray.data
    from ray import cloudpickle

    def commit(batch: pa.Table) -> pa.Table:
        return _report(write(*cloudpickle.loads(batch["item"][0].as_py())))

    class KeepsModel:
        """An actor holds its model between shards, and frees it when the step ends."""

        def __call__(self, batch: pa.Table) -> pa.Table:
            return commit(batch)

    sources = _dataset([cloudpickle.dumps(job) for job in jobs])
    options: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow"}
    if not uses_model:
        return _errors(sources.map_batches(commit, **options))
    actors, resources = cluster.model_workers(len(jobs))
    pool = ray.data.ActorPoolStrategy(size=actors, max_tasks_in_flight_per_actor=1)
    return _errors(sources.map_batches(KeepsModel, compute=pool, **resources, **options))


def _dataset(items: Sequence[str | bytes]) -> Any:
    import ray.data

    return ray.data.from_items(list(items), override_num_blocks=len(items))


def _report(error: UserError | None) -> pa.Table:
    return pa.table({"error": [str(error or "")]})


def _errors(reports: Any) -> Iterator[UserError | None]:
    for row in reports.iter_rows():
        yield UserError(row["error"]) if row["error"] else None
