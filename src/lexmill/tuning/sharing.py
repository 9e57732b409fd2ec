"""What the driver does before any trial: check the space, and run the steps that trials share."""

from collections.abc import Iterable, Iterator
from typing import Any

from lexmill.runtime import tables
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.steps import Plan, Step
from lexmill.training.steps import CHECK
from lexmill.tuning import space as spaces
from lexmill.tuning import trial
from lexmill.tuning.request import Request


class Probes:
    """The plans of one point of a space, and of that point with one key changed at a time."""

    def __init__(self, request: Request, out: str) -> None:
        self._request, self._how = request, request.how
        ends = {key: spaces.ends(axis) for key, axis in request.space.items()}
        point = spaces.own_point(request.space, request.settings_at({}))
        point = point or {key: values[0] for key, values in ends.items()}
        self.plan = next(trial.plan_runs(request, point, out))[0]
        self._changed = [
            (key, next(trial.plan_runs(request, point | {key: value}, out))[0])
            for key, values in ends.items()
            for value in values
            if value != point[key]
        ]

    def prepare(self) -> list[Any]:
        """Returns all that the trials' scores follow from, but for the space."""
        training = self._reach(self.plan)
        others = [(key, plan, self._reach(plan)) for key, plan in self._changed]
        for key, plan, other in others:
            self._require_effect(key, plan, other == training)
        for key, plan, other in others:
            self._require_same_dev(key, (self.plan, training), (plan, other))
        plans = [self.plan, *(plan for _, plan in self._changed)]
        if _run_data_steps(self.plan, self.plan.work[training].inputs):
            trial.require_held_out(self.plan, training, self._how)
        for step in self.plan:
            if not step.is_done() and all(step in plan.work for plan in plans):
                self.plan.run_step(step)
        if self._how.metric:
            return [[step for step in plan if not step.name.startswith(CHECK)] for plan in plans]
        return [training, *(other for _, _, other in others)]

    def _reach(self, plan: Plan) -> Step:
        """The judged training. If it is deferred, the steps that it waits for are run."""
        while not (training := trial.judged(plan, self._how.training)):
            if plan.keys or plan.is_whole:
                known = suggest(self._how.training, set(plan.keys.values())) * bool(plan.keys)
                raise UserError(
                    f"This run has no training `{self._how.training}`. Set sweep.training. {known}"
                )
            for step in [step for step in plan if not step.is_done()]:
                plan.run_step(step)
            plan.unfold()
        return training

    def _require_effect(self, key: str, plan: Plan, is_same_training: bool) -> None:
        is_same_run = plan.is_whole and plan.work.keys() == self.plan.work.keys()
        if is_same_run or (is_same_training and not self._how.metric):
            raise UserError(
                f"space.{key} does not change the training `{self._how.training}`, so every trial "
                "would score the same. Name the training that it changes with sweep.training=, or "
                "a dev metric that it changes with sweep.metric=."
            )

    def _require_same_dev(self, key: str, *trainings: tuple[Plan, Step]) -> None:
        if self._how.metric and not self._how.prune and not key.startswith("data."):
            return
        rows = [(plan, _dev_rows(plan, training)) for plan, training in trainings]
        is_same = rows[0][1] == rows[1][1]
        if not is_same and all(own and _run_data_steps(plan, [own]) for plan, own in rows):
            is_same = len({_content(own) for _, own in rows if own}) == 1
        if not is_same or key in self._request.recipe.scoring_keys:
            remedy = "If a dev metric stays fair, name it as sweep.metric, with sweep.prune=no."
            raise UserError(
                f"space.{key} changes the held-out rows of `{self._how.training}` or how they are "
                "scored, so the trials would not compare. "
                + ("Give dev data of its own." if key.startswith("data.") else remedy)
            )


def _dev_rows(plan: Plan, training: Step) -> Step | None:
    """Before they are encoded."""
    encoded = plan.work[training].args[-1]
    rows: Step | None = encoded and plan.work[encoded].args[-1]
    return rows


def _content(table: Step) -> int:
    return sum(stable_hash(repr(row)) for row in tables.read_rows(table))


def _run_data_steps(plan: Plan, steps: Iterable[Step]) -> bool:
    """Runs these, the checks and their inputs, unless that takes a training. Says if it did."""
    checks = [step for step in plan if step.name.startswith(CHECK)]
    needed = set(_with_inputs(plan, [*steps, *checks]))
    if any(step in plan.keys and not step.is_done() for step in needed):
        return False
    for step in plan:
        if step in needed and not step.is_done():
            plan.run_step(step)
    return True


def _with_inputs(plan: Plan, steps: Iterable[Step]) -> Iterator[Step]:
    left, seen = list(steps), set()
    while left:
        if (step := left.pop()) not in seen:
            seen.add(step)
            left += plan.work[step].inputs
            yield step
