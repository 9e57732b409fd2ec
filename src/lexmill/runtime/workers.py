"""Runs jobs on Ray Data's workers, or in this process. A job commits its own result.

A job returns a user's mistake rather than raising it, so that the other jobs finish and Ray logs
no traceback.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lexmill.runtime import cluster, resources, sampling
from lexmill.runtime.errors import UserError
from lexmill.runtime.faults import StorageFault

Report = UserError | int
"""A mistake, or how much was done."""

_ONE_BY_ONE: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow"}


def each[T](
    work: Callable[[Any], T], jobs: Sequence[Any], *, large: bool, uses_model: bool = False
) -> Iterator[T]:
    if not jobs or not cluster.wanted(large=large and len(jobs) > 1):
        return map(work, jobs)
    if not uses_model:
        return _results(_dataset(jobs).map_batches(_Packed(work).run, **_ONE_BY_ONE))

    import ray.data

    # An actor holds its model between jobs, and frees it when the step ends.
    least, most, share = resources.for_models(len(jobs))
    pool = ray.data.ActorPoolStrategy(
        min_size=least, max_size=most, max_tasks_in_flight_per_actor=1
    )
    options = {"fn_constructor_args": [work], "compute": pool, **share, **_ONE_BY_ONE}
    return _results(_dataset(jobs).map_batches(_Packed, **options))


def each_piece(
    cut: Callable[[Any], Iterable[Any]],
    work: Callable[[Any], Report],
    jobs: Sequence[Any],
    *,
    large: bool,
) -> Iterator[Report]:
    """Runs `work` on each piece of each job. With few jobs, one job's pieces go to all workers."""
    if not jobs or not cluster.wanted(large=large):
        return (work(piece) for job in jobs for piece in cut(job))

    import ray.data

    def pieces(batch: pa.Table) -> Iterator[pa.Table]:
        yield from map(_pack, cut(_unpack(batch)))

    def reports(batch: pa.Table) -> Iterator[pa.Table]:
        yield from map(_pack, map(work, cut(_unpack(batch))))

    cores, dataset = resources.cores(), _dataset(jobs)
    if len(jobs) >= 2 * cores:
        return _results(dataset.map_batches(reports, **_ONE_BY_ONE))
    # Ray fuses steps that ask for the same resources, and then the pieces never leave the worker.
    apart = {"num_cpus": 0, "compute": ray.data.TaskPoolStrategy(size=-(-cores // 4))}
    cutting = dataset.map_batches(pieces, **apart, **_ONE_BY_ONE)
    return _results(cutting.map_batches(_Packed(work).run, **_ONE_BY_ONE))


def each_bucket(
    split: Callable[[Any], pa.Table],
    work: Callable[[tuple[int, pa.Table]], Report],
    jobs: Sequence[Any],
    *,
    large: bool,
) -> Iterator[Report]:
    """Shuffles the rows that `split` gives by their column `_bucket`, and runs `work` on each."""

    def commit(rows: pa.Table) -> Report:
        return work((rows["_bucket"][0].as_py(), rows.drop_columns("_bucket")))

    if not jobs:
        return iter(())
    if not cluster.wanted(large=large):
        rows = pa.concat_tables(map(split, jobs)).sort_by("_bucket")
        _, starts, sizes = np.unique(rows["_bucket"], return_index=True, return_counts=True)
        return (commit(rows.slice(*place)) for place in zip(starts, sizes, strict=True))
    marked = _dataset(jobs, passes_pieces=False)
    marked = marked.map_batches(lambda batch: split(_unpack(batch)), **_ONE_BY_ONE)
    grouped = marked.groupby("_bucket")
    return _results(grouped.map_groups(lambda rows: _pack(commit(rows)), batch_format="pyarrow"))


def beside_models[T](work: Callable[[], T]) -> T:
    """Runs `work` on a node that can run a model. A cluster's head is small, and has no GPU."""
    is_joined = cluster.has_cluster() and not cluster.is_embedded()
    if sampling.current or not (is_joined and cluster.wanted(large=True, data=False)):
        return work()
    if resources.is_one_node():
        return work()

    import ray

    with _plainly():
        result: T = ray.get(ray.remote(**resources.for_models(1)[2])(_call).remote(work))
    return result


@contextmanager
def _plainly() -> Iterator[None]:
    try:
        yield
    except (UserError, StorageFault) as error:
        raise getattr(error, "cause", error) from None  # Ray has added a traceback to its text


def _call[T](work: Callable[[], T]) -> T:
    return work()


class _Packed:
    def __init__(self, work: Callable[[Any], object]) -> None:
        self._work = work

    def run(self, batch: pa.Table) -> pa.Table:
        return _pack(self._work(_unpack(batch)))

    __call__ = run


def _pack(value: Any) -> pa.Table:
    """In transit between our own workers alone; nothing pickled is stored."""
    from ray import cloudpickle

    data = cloudpickle.dumps(value)
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    return pa.table({"item": pa.Array.from_buffers(pa.large_binary(), 1, buffers)})


def _unpack(batch: pa.Table) -> Any:
    return pickle.loads(batch["item"][0].as_buffer())


def _dataset(jobs: Sequence[Any], *, passes_pieces: bool = True) -> Any:
    import ray.data
    from ray import cloudpickle

    items = [cloudpickle.dumps(job) for job in jobs]
    dataset = ray.data.from_items(items, override_num_blocks=min(len(items), 10_000))
    if passes_pieces:  # hand each on at once, and not when 128 MiB of them have gathered
        dataset.context.target_max_block_size = 1
    return dataset


def _results(dataset: Any) -> Iterator[Any]:
    import ray

    # Ray Data's public iterators cannot be stopped. If the caller gives up, their threads go on,
    # and end the whole process once Ray is shut down.
    with _plainly():
        bundles, _, executor = dataset._execute_to_iterator()
        cluster.before_leaving(partial(executor.shutdown, force=True))
        for bundle in bundles:
            for block in ray.get(bundle.block_refs):
                yield from map(pickle.loads, block["item"].to_pylist() if len(block) else ())
