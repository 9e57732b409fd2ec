"""One trial: the recipe's steps up to the training that is judged, or up to its metric."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from statistics import fmean

from lexmill.report.comparison import OWN
from lexmill.running import Results
from lexmill.runtime import storage
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.progress import quiet
from lexmill.runtime.steps import Plan, Step
from lexmill.training import tensorboard
from lexmill.training.history import Diverged, Progress, score
from lexmill.training.steps import FROZEN, Watch, job_of
from lexmill.tuning.records import State
from lexmill.tuning.request import Request, Sweeping
from lexmill.tuning.space import Point

Run = tuple[Plan, Callable[[], Results]]
Turn = Callable[[Step], AbstractContextManager[object]]
"""Keeps other trials from a step while this one runs it."""


class Pruned(Exception):
    """Raised from a training's report, to end it."""


@dataclass(frozen=True)
class Outcome:
    state: State
    score: float | None = None
    held_out: float | None = None
    """That of the judged training's model, for the first seed."""
    note: str = ""


def plan_runs(request: Request, point: Point, out: str) -> Iterator[Run]:
    """One for each seed."""
    for variant, chosen in request.recipe.runs(request.changes_at(point)):
        if variant == OWN:
            with quiet():  # the last run says it all once
                collect = request.recipe.plan(chosen, plan := Plan(out))
            yield plan, collect


def judged(plan: Plan, training: str) -> Step | None:
    """None until it is planned."""
    trainings = (step for step, key in plan.keys.items() if key == training)
    return next((step for step in trainings if not step.name.endswith(FROZEN)), None)


def require_held_out(plan: Plan, training: Step, how: Sweeping) -> None:
    """Call once the training's inputs are there."""
    if (how.rungs or not how.metric) and not job_of(training, *plan.work[training].args).dev:
        raise UserError(
            f"The training `{how.training}` has no held-out rows to judge trials by. Give dev "
            "data, or hold some rows out."
        )


@dataclass(frozen=True)
class Assignment:
    """The driver plans, since a trial's node may not see the files that have been read."""

    runs: list[Run]
    how: Sweeping
    logs: str
    """The folder for TensorBoard."""

    def run(self, report: Callable[[Progress], object], turn: Turn) -> Outcome:
        """Only the first seed's training is reported, so only that is stopped early."""
        try:
            scores = [
                self._run(*run, Watch(self.how.rungs * (not seed), report), turn)
                for seed, run in enumerate(self.runs)
            ]
        except Pruned:
            return Outcome("pruned")
        except Diverged:
            return Outcome("pruned", note="diverged")
        except UserError as error:
            return Outcome("failed", note=str(error))
        finally:
            if training := judged(self.runs[0][0], self.how.training):
                tensorboard.copy_events(training.folder, self.logs)
        return Outcome("complete", fmean(own for own, _ in scores), scores[0][1])

    def _run(
        self, plan: Plan, collect: Callable[[], Results], watch: Watch, turn: Turn
    ) -> tuple[float, float | None]:
        """The run's score, and the training's held-out score."""
        held_out = None
        for planned in plan.walk():
            with turn(planned):
                if planned == judged(plan, self.how.training):
                    held_out = self._train(plan, planned, watch)
                elif not planned.is_done():
                    plan.run_step(planned, "  ")
            if held_out is not None and not self.how.metric:
                return held_out, held_out
        metrics = collect().metrics
        if not math.isfinite(value := metrics.get(self.how.metric, math.nan)):
            known = [name for name in metrics if "dev" in name and name != self.how.metric]
            hint = suggest(self.how.metric, known) if known else "It has none on dev rows."
            raise UserError(f"The run has no number for sweep.metric={self.how.metric}. {hint}")
        return value, held_out

    def _train(self, plan: Plan, training: Step, watch: Watch) -> float | None:
        require_held_out(plan, training, self.how)
        try:
            plan.run_step(training, "  ", watch=watch)
        except (Pruned, Diverged):
            storage.remove(job_of(training, *plan.work[training].args).checkpoints)
            raise
        facts = training.facts()
        kept = facts.get("kept_step", facts["steps"])
        return next((score(point) for point in facts["dev_curve"] if point["step"] == kept), None)
