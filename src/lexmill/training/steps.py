"""Training as steps of a plan: encode a table, then run the loop on it."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from lexmill.runtime import cluster, progress, shards, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Plan, Step, read_versioned, step
from lexmill.runtime.tables import Outcome, Rejected, Row
from lexmill.tasks.base import TrainableTask
from lexmill.training import stopping
from lexmill.training.engines import Engine
from lexmill.training.history import Progress
from lexmill.training.loop import Job, Report, snapshot_folder, train
from lexmill.training.passes import Stepper
from lexmill.training.settings import Training

CHECK, FROZEN = "check-", "-frozen"
"""The start of the name of a training's check, and the end of that of its first stage."""


def plan_training(
    plan: Plan,
    name: str,
    task: TrainableTask,
    settings: Training,
    seed: int,
    rows: Step,
    dev_rows: Step | None = None,
    *,
    key: str = "train",
) -> Step:
    """Adds the steps that train on a table of the task's rows. The last holds `model/`.

    `settings` stand under `key` in the recipe's.
    """
    settings.check()
    if not isinstance(task.model.origin, Step):
        plan.put_first(plan.add(CHECK + name, check_training, task, settings.is_distributed))
    examples = plan.add(f"{name}-tokens", encode, task, rows)
    dev = dev_rows and plan.add(f"{name}-dev-tokens", encode, task, dev_rows)
    if settings.freeze_epochs:
        rate = settings.freeze_rate or settings.learning_rate
        frozen = replace(
            settings, epochs=settings.freeze_epochs, freeze_epochs=0, learning_rate=rate
        )
        first = plan.add(name + FROZEN, fit, task, frozen, seed, examples, dev)
        plan.keys[first] = key
        task, seed = replace(task, model=Model.trained_by(first)), seed + 1
        settings = replace(settings, freeze=(), freeze_epochs=0)
    last = plan.add(name, fit, task, settings, seed, examples, dev)
    plan.keys[last] = key
    return last


def snapshots(training: Step, settings: Training) -> dict[int, Model]:
    """A finished training's models by their steps. The one that it kept comes last."""
    facts, every = training.facts(), settings.snapshot_steps
    steps = [*range(every, facts["steps"], every), facts["steps"]] if every else ()
    models = {
        n: Model(f"{training.digest}-{n}", snapshot_folder(training.folder, n)) for n in steps
    }
    models.pop(facts["kept_step"], None)
    return models | {facts["kept_step"]: Model.trained_by(training)}


@step(version=1)
def check_training(here: Step, task: TrainableTask, is_distributed: bool) -> Facts:
    _require_ray(is_distributed)
    task.check()
    return {}


@step(version=1)
def encode(here: Step, task: TrainableTask, rows: Step) -> Facts:
    return shards.map_table(here, task.schema, rows, partial(_encode, task))


def job_of(
    here: Step, task: TrainableTask, settings: Training, seed: int, examples: Step, dev: Step | None
) -> Job:
    """Takes what `fit` takes."""
    if not tables.count_rows(examples):
        causes = "".join(f" {n:,} rows: {why}." for why, n in examples.facts()["rejected"].items())
        raise UserError(f"The step {here.name!r} has nothing to train on.{causes}")
    dev_shards = tables.shard_uris(dev) if dev else []
    return Job(task, settings, seed, here.folder, tables.shard_uris(examples), dev_shards)


@step(version=1)
def fit(
    here: Step,
    task: TrainableTask,
    settings: Training,
    seed: int,
    examples: Step,
    dev: Step | None,
    until: int = 0,
) -> Facts:
    job = job_of(here, task, settings, seed, examples, dev)
    if not storage.exists(job.result):
        with stopping.listening(), ExitStack() as stack:
            _run(replace(job, until=until), _Meter(here.name, stack))
    storage.remove(job.checkpoints)
    return read_versioned(job.result)


@step(version=1, uses_model=True)
def measure_loss(here: Step, task: TrainableTask, settings: Training, examples: Step) -> Facts:
    """Of a model as it stands, on encoded examples."""
    alone = Training(precision=settings.precision, micro_tokens=settings.micro_tokens)
    stepper = Stepper(task, Engine(task, task.build(torch.float32), alone))
    return {"loss": stepper.evaluate(tables.shard_uris(examples)).loss}


def _encode(task: TrainableTask, rows: Iterator[Row]) -> Iterator[Outcome]:
    for chunk in tables.batched(rows, 256):
        judged = [(row, task.refusal(row)) for row in chunk]
        yield from (Rejected(reason, row["text"]) for row, reason in judged if reason)
        if taken := [row for row, reason in judged if not reason]:
            yield from task.encode(taken)


def _require_ray(is_distributed: bool) -> None:
    if is_distributed and cluster.is_ruled_out():
        raise UserError("Several workers or a ZeRO stage need Ray. Leave out ray=never.")


def _run(job: Job, report: Report) -> None:
    _require_ray(job.settings.is_distributed)
    if cluster.trial_slots() or cluster.wanted(large=job.settings.is_distributed, data=False):
        from lexmill.training.on_ray import train_on_ray

        train_on_ray([job], report)
    else:
        train(job, report, stopping.asked.is_set)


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
