"""Gathers the items of waiting requests into batches, and runs those on one thread."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Work:
    """Items may share a batch if their work is equal."""

    function: Callable[..., Sequence[Any]]
    """Gives one result for each item."""
    arguments: tuple[Hashable, ...] = ()
    size: int = 64


class FullError(Exception):
    """The queue takes no more."""


@dataclass
class _Job:
    work: Work
    items: Sequence[Any]
    done: "asyncio.Future[list[Any]]"
    results: list[Any] = field(default_factory=list)


class Batcher:
    """A batch is whatever arrived while the last one ran, so a lone request waits for nothing.

    Requests take turns, and so a large one holds up a small one for a batch at most.
    """

    def __init__(self, limit: int, observe: Callable[[int], object]) -> None:
        self._limit, self._observe = limit, observe
        self._waiting: deque[_Job] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._task: asyncio.Task[None] | None = None
        self.in_hand = 0

    async def __call__(self, work: Work, items: Sequence[Any]) -> list[Any]:
        if self.in_hand >= self._limit:
            raise FullError
        if not items:
            return []
        job = _Job(work, items, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._drain())
        self.in_hand += 1
        try:
            # If the request is cancelled, so is this, and the rest is skipped.
            return await job.done
        finally:
            self.in_hand -= 1

    async def _drain(self) -> None:
        while waiting := [job for job in self._waiting if not job.done.done()]:
            work = waiting[0].work
            jobs = [job for job in waiting if job.work == work][: work.size]
            taken = set(map(id, jobs))
            self._waiting = deque(job for job in waiting if id(job) not in taken)
            await self._run(work, jobs, work.size // len(jobs))
            self._waiting.extend(job for job in jobs if not job.done.done())
        self._waiting.clear()

    async def _run(self, work: Work, jobs: list[_Job], share: int) -> None:
        parts = [job.items[len(job.results) : len(job.results) + share] for job in jobs]
        items = [item for part in parts for item in part]
        self._observe(len(items))
        try:
            call = self._thread.submit(work.function, items, *work.arguments)
            results = iter(await asyncio.wrap_future(call))
        except Exception as error:
            for job in jobs:  # one by one, so that only the request at fault fails
                if len(jobs) > 1:
                    await self._run(work, [job], share)
                elif not job.done.done():
                    job.done.set_exception(error)
            return
        for job, part in zip(jobs, parts, strict=True):
            job.results += [next(results) for _ in part]
            if len(job.results) == len(job.items) and not job.done.done():
                job.done.set_result(job.results)
