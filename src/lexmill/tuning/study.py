"""The course of a sweep: which trials are left to run, and what came of each."""

import random
import time
from collections.abc import Iterator

import numpy as np
import optuna

from lexmill.runtime.errors import UserError, redact
from lexmill.runtime.progress import log
from lexmill.training import tensorboard
from lexmill.tuning import space as spaces
from lexmill.tuning.records import FINISHED, Records, Trial
from lexmill.tuning.request import MOST_TRIALS, Request
from lexmill.tuning.space import Point
from lexmill.tuning.trial import Assignment, Outcome, plan_runs

FIRST_FAILURES = 3
"""If so many trials fail alike, and there is no other, the fault is not in their settings."""
_REDRAWS = 10


class Study:
    """Trials that were cut off or that failed run again, with the numbers that they had."""

    def __init__(self, request: Request, records: Records, out: str) -> None:
        self.request, self.records, self._out = request, records, out
        self.trials = records.read()
        self.store = optuna.storages.InMemoryStorage()
        self.optuna = records.study(self.store)
        self.left = max(request.how.trials - len(self.trials), 0)
        self._failures: list[str] = []
        for trial in self.trials:
            if trial.state in ("complete", "pruned"):
                self.optuna.add_trial(records.frozen(trial))
            else:
                self.optuna.enqueue_trial(trial.point)
                self.left += 1
        self._untried = self._listed_points()

    def prepare(self) -> None:
        """Call before each ask. A trial's random draws follow from its number, resumed or not."""
        how, number = self.request.how, len(self.trials)
        seed = int(np.random.SeedSequence([how.seed, number]).generate_state(1)[0])
        drawn = MOST_TRIALS if how.search == "random" else min(max(how.trials // 2, 4), 10)
        self.optuna.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=drawn)
        if not self.optuna.get_trials(False, [optuna.trial.TrialState.WAITING]):
            point = next(self._untried, None) or self._proposed()
            if point:
                self.optuna.enqueue_trial(point)

    def begin(self, number: int, point: Point) -> Assignment | Outcome:
        """The work, or why these settings cannot be planned."""
        if number == len(self.trials):
            self.trials.append(Trial(number, point, time.time()))
        trial = self.trials[number]
        trial.state, trial.ended, trial.note = "running", None, ""
        self.records.save(trial)
        try:
            runs = list(plan_runs(self.request, point, self._out))
            for plan, _ in runs:
                plan.next_step()
        except UserError as error:
            return Outcome("failed", note=str(error))
        return Assignment(runs, self.request.how, self._logs(trial))

    def note(self, number: int, percent: int, held_out: float) -> None:
        trial = self.trials[number]
        trial.held_out[percent] = held_out
        if percent < FINISHED:
            log.info("  trial %d after %d%% of its steps: %.4f", number, percent, held_out)
        self.records.save(trial)
        tensorboard.write_scalars(self._logs(trial), "sweep/held_out", trial.held_out)

    def end(self, number: int, outcome: Outcome) -> None:
        trial = self.trials[number]
        trial.state, trial.score, trial.note = outcome.state, outcome.score, redact(outcome.note)
        trial.ended = time.time()
        if outcome.held_out is not None:
            self.note(number, FINISHED, outcome.held_out)
        self.records.save(trial)
        values = " ".join(f"{key}={spaces.shown(value)}" for key, value in trial.point.items())
        log.info("Trial %d, %s: %s", number, values, verdict(trial))
        self._failures += [trial.note] * (trial.state == "failed")

    @property
    def is_hopeless(self) -> bool:
        same = len(set(self._failures)) == 1 and len(self._failures) >= FIRST_FAILURES
        return same and all(trial.state == "failed" for trial in self.trials)

    def best(self) -> Trial:
        ranked = self.records.ranked(self.trials)
        if ranked and ranked[0].state == "complete":
            return ranked[0]
        cause = next(iter(self._failures), "All diverged, so search lower learning rates.")
        raise UserError(f"No trial came to its end. {cause}")

    def _listed_points(self) -> Iterator[Point]:
        """Those not tried yet of the settings as given and, in a grid, of all the others."""
        request, how = self.request, self.request.how
        own = spaces.own_point(request.space, request.settings_at({}))
        points = []
        if how.search == "grid" or spaces.size(request.space) <= how.trials:
            points = list(spaces.grid(request.space))
            random.Random(how.seed).shuffle(points)  # so that a part of it is a fair sample
        seen = {tuple(trial.point[key] for key in request.space) for trial in self.trials}
        for point in [own, *points] if own else points:
            if (values := tuple(point.values())) not in seen:
                seen.add(values)
                yield point

    def _proposed(self) -> Point | None:
        """In a finite space, where the sampler would often repeat itself, its first new point."""
        space = self.request.space
        if spaces.size(space) > MOST_TRIALS:
            return None
        tried = [trial.point for trial in self.trials]
        copy = self.records.study(optuna.storages.InMemoryStorage())
        copy.add_trials(self.optuna.get_trials(deepcopy=False))
        copy.sampler = self.optuna.sampler
        drawn = (copy.ask(dict(space)).params for _ in range(_REDRAWS))
        points = (point for source in (drawn, spaces.grid(space)) for point in source)
        return next(point for point in points if point not in tried)

    def _logs(self, trial: Trial) -> str:
        return f"{self.records.folder}/tensorboard/trial-{trial.number:04d}"


def verdict(trial: Trial) -> str:
    if trial.score is not None:
        return f"{trial.score:.4f}"
    if trial.state == "pruned" and not trial.note:
        return f"stopped at {max(trial.held_out, default=0)}%"
    return trial.note or trial.state
