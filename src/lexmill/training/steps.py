"""Training as steps of a plan: encode a table, then run the loop on it."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from lexmill.runtime import cluster, progress, shards, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Plan, Step, read_versioned, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import TrainableTask
from lexmill.training.loop import Job, Progress, train
from lexmill.training.settings import Training


def plan_training(
    plan: Plan,
    name: str,
    task: TrainableTask,
    settings: Training,
    seed: int,
    rows: Step,
    dev_rows: Step | None = None,
) -> Step:
    """Adds the steps that train on a table of the task's rows. The last holds `model/`."""
    examples = plan.add(f"{name}-tokens", encode, task, rows)
    dev = dev_rows and plan.add(f"{name}-dev-tokens", encode, task, dev_rows)
    return plan.add(name, fit, task, settings, seed, examples, dev)


@step(version=1)
def check_task(here: Step, task: TrainableTask) -> Facts:
    """Goes first in a plan, so that a model that cannot be trained wastes no work."""
    task.check()
    return {}


@step(version=1)
def encode(here: Step, task: TrainableTask, rows: Step) -> Facts:
    return shards.map_table(here, task.schema, rows, partial(_encode, task))


@step(version=1)
def fit(
    here: Step, task: TrainableTask, settings: Training, seed: int, examples: Step, dev: Step | None
) -> Facts:
    if not tables.count_rows(examples):
        raise UserError(f"There is nothing to train {here.name} on.")
    dev_shards = tables.shard_uris(dev) if dev else []
    job = Job(task, settings, seed, here.folder, tables.shard_uris(examples), dev_shards)
    if not storage.exists(job.result):
        with ExitStack() as stack:
            _run(job, _Meter(here.name, stack))
    storage.remove(job.checkpoints)
    return read_versioned(job.result)


def _encode(task: TrainableTask, rows: Iterator[Row]) -> Iterator[Row]:
    for chunk in tables.batched(rows, 256):
        yield from task.encode(chunk)


def _run(job: Job, meter: "_Meter") -> None:
    if cluster.wanted(large=job.settings.is_distributed):
        from lexmill.training.on_ray import train_on_ray

        train_on_ray(job, meter)
    elif job.settings.is_distributed:
        raise UserError("Several workers or a ZeRO stage need Ray. Leave out ray=never.")
    else:
        train(job, meter)


class _Meter:
    """A bar that opens at the first report, which says where the run resumed."""

    def __init__(self, name: str, stack: ExitStack) -> None:
        self._name, self._stack = name, stack
        self._bar: Any = None

    def __call__(self, now: Progress) -> None:
        if self._bar is None:
            if now.step > 1:
                progress.log.info("  resumed after step %d", now.step - 1)
            bar = progress.bar(self._name, now.steps, "step", done=now.step)
            self._bar = self._stack.enter_context(bar)
        note = f"loss {now.loss:.3f}, {now.tokens_per_second:,.0f} tokens/s"
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(now.step - self._bar.n)
