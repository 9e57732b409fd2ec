"""Runs the steps that all trials have in common, once and with the whole cluster."""

from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Plan, Step
from lexmill.tuning import space as spaces
from lexmill.tuning import trial
from lexmill.tuning.request import Request


class Probes:
    """The plans of one point of a space, and of that point with each key changed in turn."""

    def __init__(self, request: Request, out: str) -> None:
        self._how = request.how
        ends = {key: spaces.ends(axis) for key, axis in request.space.items()}
        corner = spaces.own_point(request.space, request.settings_at({}))
        corner = corner or {key: values[0] for key, values in ends.items()}
        self.plan = next(trial.plan_runs(request, corner, out))[0]
        self._changed: dict[str, Plan] = {}
        for key, values in ends.items():
            other = next(value for value in reversed(values) if value != corner[key])
            self._changed[key] = next(trial.plan_runs(request, corner | {key: other}, out))[0]

    def run_shared(self) -> None:
        """Also refuses what would leave all trials with one score, or with none."""
        plans = [self.plan, *self._changed.values()]
        while True:
            training = trial.judged(self.plan, self._how.training)
            self._require_effects(training)
            shared = [step for step in self.plan if all(step in plan.work for plan in plans)]
            for step in (step for step in shared if not step.is_done()):
                self.plan.run_step(step)
            if any(len(plan.work) > len(shared) for plan in plans):
                break
            if not all([plan.unfold() for plan in plans]):  # noqa: C419 (each must unfold)
                raise self._no_effect(next(iter(self._changed))) if training else self._missing()
        if training and all(own.is_done() for own in self.plan.work[training].inputs):
            trial.require_held_out(self.plan, training, self._how)

    def _require_effects(self, training: Step | None) -> None:
        if self.plan.keys and not training:
            raise self._missing()
        for key, plan in self._changed.items():
            if training in plan.work and not self._how.metric:
                raise self._no_effect(key)

    def _missing(self) -> UserError:
        return trial.missing(self.plan, self._how)

    def _no_effect(self, key: str) -> UserError:
        return UserError(
            f"space.{key} does not change the training `{self._how.training}`, so every trial "
            "would score the same. Name the training that it changes with sweep.training=, or a "
            "dev metric that it changes with sweep.metric=."
        )
