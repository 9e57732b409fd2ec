"""The course of a sweep: which trial should take its next stretch, and what came of each."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import optuna

from lexmill.runtime import storage
from lexmill.runtime.errors import UserError, redact
from lexmill.runtime.progress import log
from lexmill.training import tensorboard
from lexmill.tuning import halving
from lexmill.tuning import space as spaces
from lexmill.tuning.records import FINISHED, Records, Trial
from lexmill.tuning.request import MOST_TRIALS, Request
from lexmill.tuning.space import Point
from lexmill.tuning.trial import Outcome, Stretch, judged, plan_runs

FIRST_FAILURES = 3
"""If so many trials fail alike, and there is no other, the fault is not in their settings."""
RETRIES = 2
_REDRAWS = 10

Ask = Callable[[optuna.Study], Point]
"""Has a study's sampler propose a point."""


class Study:
    """Trials that were cut off or that failed run again, with the numbers that they had."""

    def __init__(self, request: Request, records: Records, out: str) -> None:
        self.request, self.records, self._out = request, records, out
        self.trials = records.read()
        self._again = [trial for trial in self.trials if trial.state in ("running", "failed")]
        for trial in self._again:
            trial.state, trial.note = "running", ""
        self._breaks = Counter[int]()
        self._untried = self._listed_points()
        self._prune()

    @property
    def left(self) -> int:
        """How many trials may yet take a stretch."""
        unbegun = max(self.request.how.trials - len(self.trials), 0)
        return unbegun + sum(trial.is_open for trial in self.trials) or int(bool(self._revived()))

    def begin(self, ask: Ask) -> tuple[int, Stretch | Outcome] | None:
        """A trial's number, and its work or why that cannot be planned. None if none is due."""
        if not (trial := self._due(ask)):
            return None
        trial.state, trial.ended = "running", None
        work = self._planned(trial)
        self.records.save(trial)
        return trial.number, work

    def end(self, number: int, outcome: Outcome) -> None:
        trial, rung = self.trials[number], halving.next_rung(self.trials[number], self.request.how)
        if outcome.state == "running":
            self._breaks[number] += 1
            if self._breaks[number] <= RETRIES:
                log.info("Trial %d runs again: %s", number, outcome.note)
                self._again.append(trial)
                return
            outcome = replace(outcome, state="failed")
        trial.score, trial.note = outcome.score, redact(outcome.note)
        trial.training = outcome.training or trial.training
        if outcome.held_out is not None:
            trial.held_out[rung if outcome.state == "paused" else FINISHED] = outcome.held_out
            tensorboard.write_scalars(self._logs(trial), "sweep/held_out", trial.held_out)
        if trial.training:
            tensorboard.copy_events(f"{self._out}/{trial.training}", self._logs(trial))
        trial.state = outcome.state
        self._record(trial)
        self._prune()

    def best(self) -> Trial:
        ranked = self.records.ranked(self.trials)
        if ranked and ranked[0].state == "complete":
            return ranked[0]
        failures = (trial.note for trial in self.trials if trial.state == "failed")
        cause = next(failures, "All diverged, so search lower learning rates.")
        raise UserError(f"No trial came to its end. {cause}")

    def _due(self, ask: Ask) -> Trial | None:
        how, notes = self.request.how, {(own.state, own.note) for own in self.trials}
        if self._again:
            return self._again.pop(0)
        if trial := halving.promoted(self.trials, how):
            return trial
        if len(self.trials) >= FIRST_FAILURES and notes == {("failed", self.trials[0].note)}:
            return None
        if len(self.trials) >= how.trials:
            return self._revived()
        point = next(self._untried, None) or self._proposed(ask)
        self.trials.append(Trial(len(self.trials), point, time.time()))
        return self.trials[-1]

    def _revived(self) -> Trial | None:
        """The best of the stopped trials, if all that went on in their place have broken down."""
        if any(trial.is_open or trial.state == "complete" for trial in self.trials):
            return None
        return next((own for own in self.records.ranked(self.trials) if not own.note), None)

    def _planned(self, trial: Trial) -> Stretch | Outcome:
        how = self.request.how
        try:
            runs = list(plan_runs(self.request, trial.point, self._out))
            for plan, _ in runs:
                plan.next_step()
        except UserError as error:
            return Outcome("failed", note=str(error))
        training = judged(runs[0][0], how.training)
        trial.training = training.relative if training else ""
        return Stretch(runs, how, halving.next_rung(trial, how))

    def _prune(self) -> None:
        while trial := halving.outrun(self.trials, self.request.how):
            trial.state = "pruned"
            self._record(trial)

    def _record(self, trial: Trial) -> None:
        if not trial.is_open:
            trial.ended = time.time()
            in_use = {own.training for own in self.trials if own.is_open}
            if trial.state == "pruned" and trial.training not in {"", *in_use}:
                storage.remove(f"{self._out}/{trial.training}/checkpoints")
        self.records.save(trial)
        values = " ".join(f"{key}={spaces.shown(value)}" for key, value in trial.point.items())
        log.info("Trial %d, %s: %s", trial.number, values, verdict(trial))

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

    def _proposed(self, ask: Ask) -> Point:
        """A new point. The random draws follow from the trial's number, resumed or not."""
        how, study = self.request.how, self.records.study(optuna.storages.InMemoryStorage())
        seed = int(np.random.SeedSequence([how.seed, len(self.trials)]).generate_state(1)[0])
        drawn = MOST_TRIALS if how.search == "random" else min(max(how.trials // 2, 4), 10)
        study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=drawn)
        for trial in self.trials:  # the sampler learns from a paused one as from a stopped one
            state = "pruned" if trial.is_open and trial.held_out else trial.state
            study.add_trial(self.records.frozen(replace(trial, state=state)))
        tried = [trial.point for trial in self.trials]
        points = itertools.chain(
            (ask(study) for _ in range(_REDRAWS)), spaces.grid(self.request.space)
        )
        return next(point for point in points if point not in tried)

    def _logs(self, trial: Trial) -> str:
        return f"{self.records.folder}/tensorboard/trial-{trial.number:04d}"


def verdict(trial: Trial) -> str:
    if trial.score is not None:
        return f"{trial.score:.4f}"
    if trial.note or not trial.held_out:
        return trial.note or trial.state
    how = "paused" if trial.is_open else "stopped"
    return f"{how} at {trial.reached}%, with {trial.held_out[trial.reached]:.4f}"
