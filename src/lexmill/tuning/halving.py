"""Asynchronous successive halving (ASHA; Li et al., MLSys 2020), from the trials' records alone.

A trial pauses at each rung, and goes on once it is among the best that have come there. Ray's
`ASHAScheduler` cannot pause, so it lets the first trials through however weak they are: in a sweep
of 12, 8 ran to their end.
"""

import math
from collections.abc import Iterator, Sequence

from lexmill.tuning.records import Trial
from lexmill.tuning.request import Sweeping


def next_rung(trial: Trial, how: Sweeping) -> int:
    """The percentage of its steps at which a trial pauses next; 0 if it runs to its end."""
    return next((rung for rung in how.rungs if rung > trial.reached), 0)


def promoted(trials: Sequence[Trial], how: Sweeping) -> Trial | None:
    """A paused trial that has earned its next rung. The highest rung goes first."""
    for rung, arrived, coming in reversed(list(_rungs(trials, how))):
        places = len(arrived) // how.reduction if coming else _places(len(arrived), how)
        for trial in arrived[:places]:
            if trial.state == "paused" and trial.reached == rung:
                return trial
    return None


def outrun(trials: Sequence[Trial], how: Sweeping) -> Trial | None:
    """A paused trial that would not go on even if all that are yet to come were worse."""
    for rung, arrived, coming in _rungs(trials, how):
        for trial in arrived[_places(len(arrived) + coming, how) :]:
            if trial.state == "paused" and trial.reached == rung:
                return trial
    return None


def _places(trials: int, how: Sweeping) -> int:
    return math.ceil(trials / how.reduction)


def _rungs(trials: Sequence[Trial], how: Sweeping) -> Iterator[tuple[int, list[Trial], int]]:
    """Each with the trials that have come there, the best first, and how many more may come."""
    unbegun = max(how.trials - len(trials), 0)
    for rung in how.rungs:
        arrived = [trial for trial in trials if rung in trial.held_out and not trial.note]
        arrived.sort(key=lambda trial: trial.held_out[rung])
        yield rung, arrived, unbegun + sum(t.is_open and t.reached < rung for t in trials)
