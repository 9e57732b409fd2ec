"""`lexmill plan`: a run's steps, which are cached, and the memory and time that the rest need."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec

from lexmill.deploy import layouts
from lexmill.deploy.machines import Machines, read_machines, this_machine
from lexmill.deploy.rehearsal import Rehearsal, Rehearsed, Timing
from lexmill.deploy.trainings import CPU_SHARE, Trained, flops_here
from lexmill.report.blocks import Table
from lexmill.running import Recipe, is_sweep
from lexmill.runtime import cluster, settings, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log, quiet
from lexmill.runtime.steps import Step
from lexmill.training.settings import Training
from lexmill.tuning.request import read_request

START_SECONDS = 7
"""For a run's imports, its report and its copy of the model."""
RAY_SECONDS = 8
"""For a step on Ray Data. Less work than a few times this runs without it, or gains nothing."""


@dataclass(frozen=True)
class Planning:
    sample: Annotated[float, msgspec.Meta(ge=0.05, le=600)] = 2
    """About so many seconds of each slow step's work are timed."""


@dataclass(frozen=True)
class _Keys:
    plan: Planning = Planning()


@dataclass(frozen=True)
class StepCost:
    name: str
    seconds: float | None
    basis: str
    """`cached`, `ran whole`, `sample`, `scaled`, `arithmetic`, or why the step has no time."""


@dataclass(frozen=True)
class TrainingCost:
    name: str
    key: str
    trained: Trained
    smallest: Training | None
    layout: Training | None
    """The one asked for if it fits, and else the next that does. Its time is the step's."""
    gib: float
    """A worker's peak in that layout."""


@dataclass(frozen=True)
class Forecast:
    machines: Machines
    steps: list[StepCost]
    trainings: list[TrainingCost]
    is_whole: bool
    """Whether every step is known, and has a time."""
    trials: int = 0
    """Of a sweep. All else is of one run with its own settings."""

    @property
    def seconds(self) -> float:
        return START_SECONDS + sum(step.seconds or 0 for step in self.steps)

    def __str__(self) -> str:
        rows = [[own.name, _duration(own.seconds), own.basis] for own in self.steps]
        parts = [f"On {self.machines}.", Table("", ["Step", "Time", "From"], rows).as_text()]
        parts += dict.fromkeys(_described(training, self.machines) for training in self.trainings)
        total = f"In all {'about' if self.is_whole else 'at least'} {_duration(self.seconds)}."
        if self.trials:
            each = sum(own.seconds or 0 for own in self.steps if own.name in self._trained)
            total += f" {self.trials} trials, in turn and not stopped early, would train for "
            total += f"{_duration(self.trials * each) or 'no time'}."
        return "\n\n".join([*parts, total])

    @property
    def _trained(self) -> set[str]:
        return {training.name for training in self.trainings}


def forecast(
    recipe: Recipe, given: Mapping[str, Any], out: str, default: Machines | None = None
) -> Forecast:
    """Writes nothing to `out`. With none, no step is cached."""
    own, rest = settings.split_off(given, "plan")
    keys, changes = settings.split_off(rest, "cluster")
    how = settings.override(_Keys(), {"plan": own}).plan
    machines = read_machines(keys, default or this_machine())
    trainings, trials = dict[Step, str](), 0
    if is_sweep(changes):
        request = read_request(recipe, changes)
        changes, trials = dict(request.changes), request.how.trials
    with tempfile.TemporaryDirectory() as scratch, cluster.session("auto"):
        out = storage.absolute(cluster.durable(out or f"{scratch}/out"))
        storage.require_reachable(f"{out}/steps")
        rehearsal = Rehearsal(scratch, how.sample)
        for _, chosen in recipe.runs(changes):
            recipe.plan(chosen, plan := Rehearsed(out, scratch))
            log.info("Trying each step on a sample")
            with quiet():  # what steps say of a sample would mislead
                rehearsal.go_through(plan)
            trainings |= plan.keys
    steps, costs = [], []
    for planned, timing in rehearsal.timings.items():
        seconds = _spread(timing, machines)
        if timing.trained:
            costs.append(cost := _cost(planned.name, trainings[planned], timing.trained, machines))
            seconds = (
                layouts.seconds(timing.trained, cost.layout, machines) if cost.layout else None
            )
        steps.append(StepCost(planned.name, seconds, _basis(timing, seconds, machines)))
    is_whole = rehearsal.is_whole and all(step.seconds is not None for step in steps)
    return Forecast(machines, steps, costs, is_whole, trials)


def _cost(name: str, key: str, trained: Trained, machines: Machines) -> TrainingCost:
    footprint, asked = trained.footprint, trained.settings
    if asked.workers > machines.slots:
        raise UserError(
            f"{key}.workers={asked.workers} is more than there is room for on {machines}."
        )
    smallest = layouts.smallest(footprint, replace(asked, workers=1), machines)
    is_fit = layouts.fits(footprint, asked, machines)
    layout = asked if is_fit else layouts.smallest(footprint, asked, machines)
    gib = layouts.gib(footprint, layout or asked, machines)
    return TrainingCost(name, key, trained, smallest, layout, gib)


def _spread(timing: Timing, machines: Machines) -> float | None:
    """A step's time on the machines. Here, a model had every core, and other work had one."""
    if not timing.seconds:
        return timing.seconds
    here = this_machine()
    if timing.uses_model:
        speed = machines.cores / here.cores
        if machines.gpus:
            own = layouts.GPU_SHARE * machines.gpu_tflops * 1e12 / (CPU_SHARE * flops_here())
            speed = 1 if machines.gpu == here.gpu else own
        speed *= (machines.slots if machines.gpus else machines.nodes) if timing.spreads else 1
    else:
        speed = machines.nodes * machines.cores if timing.spreads else 1
    on_ray = RAY_SECONDS + timing.seconds / speed
    if machines.is_this_one:
        return min(on_ray, timing.seconds)
    return on_ray if timing.spreads or timing.uses_model else timing.seconds


def _basis(timing: Timing, seconds: float | None, machines: Machines) -> str:
    if timing.trained and seconds is None:
        return "fits no layout"
    if (timing.trained or timing.uses_model) and machines.gpu != this_machine().gpu:
        return "arithmetic"
    is_moved = seconds and not machines.is_this_one and seconds != timing.seconds
    return "scaled" if is_moved and timing.basis != "arithmetic" else timing.basis


def _described(cost: TrainingCost, machines: Machines) -> str:
    trained, footprint, asked = cost.trained, cost.trained.footprint, cost.trained.settings

    def cell(workers: int, zero: int) -> str:
        layout = replace(asked, workers=workers, zero=zero)  # type: ignore[arg-type]
        mark = "" if layouts.fits(footprint, layout, machines) else " *"
        return f"{layouts.gib(footprint, layout, machines):.1f}{mark}"

    def typed(layout: Training) -> str:
        return " ".join(f"{k}={v}" for k, v in layouts.changes(layout, cost.key).items())

    counts = sorted({*layouts.worker_counts(machines), asked.workers})
    rows = [[str(workers), *(cell(workers, zero) for zero in range(4))] for workers in counts]
    lines = [
        f"{cost.name}: {trained.steps:,} steps, {trained.tokens:,.0f} tokens, "
        f"{footprint.trained:,} trained weights",
        f"GiB of {'GPU ' * bool(machines.gpus)}memory for each worker (* does not fit):",
        Table("", ["Workers", *(f"ZeRO {zero}" for zero in range(4))], rows).as_text(),
    ]
    if not cost.smallest:
        key = cost.key
        lines.append(f"Nothing fits. Try {key}.lora=8, {key}.weights=bf16, or larger machines.")
    else:
        lines.append(f"The smallest layout that fits: {typed(cost.smallest)}")
    if cost.layout and cost.layout != asked:
        lines.append(f"{typed(asked)} does not fit, so the time is for {typed(cost.layout)}")
    return "\n".join(lines)


def _duration(seconds: float | None) -> str:
    if not seconds:
        return ""
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.1f} s"
