"""A stretch of a trial: the recipe's steps up to a pause in the judged training, or to a score."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from statistics import fmean

from lexmill.report.comparison import OWN
from lexmill.running import Results
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.progress import quiet
from lexmill.runtime.steps import Plan, Step
from lexmill.training.history import Diverged, Paused, score
from lexmill.training.steps import FROZEN, job_of
from lexmill.tuning.records import State
from lexmill.tuning.request import Request, Sweeping
from lexmill.tuning.space import Point

Run = tuple[Plan, Callable[[], Results]]
Turn = Callable[[Step], AbstractContextManager[object]]
"""Keeps other trials from a step while this one runs it."""


@dataclass(frozen=True)
class Outcome:
    state: State
    """`running` if the stretch broke off, and may do better another time."""
    score: float | None = None
    held_out: float | None = None
    """That of the judged training, for the first seed."""
    note: str = ""
    training: str = ""
    """Its folder, in the run's."""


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
class Stretch:
    """The driver plans it, since a trial's node may not see the files that have been read."""

    runs: list[Run]
    how: Sweeping
    until: int
    """The percentage of the first seed's training at which to pause; 0 for none."""

    def run(self, turn: Turn) -> Outcome:
        try:
            first = self._run(*self.runs[0], self.until, turn)
            others = [self._run(*run, 0, turn)[0] for run in self.runs[1:]]
            outcome = Outcome("complete", fmean([first[0], *others]), first[1])
        except Paused as paused:
            outcome = Outcome("paused", held_out=paused.held_out)
        except Diverged:
            outcome = Outcome("pruned", note="diverged")
        except UserError as error:
            outcome = Outcome("failed", note=str(error))
        except Exception as error:  # memory ran out, or a store was away
            outcome = Outcome("running", note=repr(error))
        training = judged(self.runs[0][0], self.how.training)
        return replace(outcome, training=training.relative if training else "")

    def _run(
        self, plan: Plan, collect: Callable[[], Results], until: int, turn: Turn
    ) -> tuple[float, float | None]:
        """The run's score, and the training's held-out score."""
        held_out = None
        for planned in plan.walk():
            is_judged = planned == judged(plan, self.how.training)
            if not planned.is_done():
                if is_judged:
                    require_held_out(plan, planned, self.how)
                with turn(planned):
                    plan.run_step(planned, "  ", **{"until": until} if is_judged else {})
            held_out = _kept_score(planned) if is_judged else held_out
            if held_out is not None and not self.how.metric:
                return held_out, held_out
        metrics = collect().metrics
        if not math.isfinite(value := metrics.get(self.how.metric, math.nan)):
            known = [name for name in metrics if "dev" in name and name != self.how.metric]
            hint = suggest(self.how.metric, known) if known else "It has none on dev rows."
            raise UserError(f"The run has no number for sweep.metric={self.how.metric}. {hint}")
        return value, held_out


def _kept_score(training: Step) -> float | None:
    facts = training.facts()
    kept = facts.get("kept_step", facts["steps"])
    return next((score(point) for point in facts["dev_curve"] if point["step"] == kept), None)
