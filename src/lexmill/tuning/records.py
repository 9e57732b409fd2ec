"""What a sweep stores: its space, and a file for each trial. Optuna's study is made from them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import msgspec
import optuna
from optuna.trial import FrozenTrial, TrialState

from lexmill.runtime import storage
from lexmill.runtime.steps import Facts, read_versioned, write_versioned
from lexmill.tuning.space import Axis, Point, Space

optuna.logging.set_verbosity(optuna.logging.ERROR)  # it would announce each study in memory

FINISHED = 100
"""The percentage of its steps at which a trial has its score."""

State = Literal["running", "paused", "complete", "pruned", "failed"]
_STATES = {
    "running": TrialState.RUNNING,
    "paused": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


@dataclass
class Trial:
    number: int
    point: Point
    started: float
    ended: float | None = None
    state: State = "running"
    held_out: dict[int, float] = field(default_factory=dict)
    """The judged training's score after each percentage of its steps. Less is better."""
    score: float | None = None
    note: str = ""
    """Why it broke down, if it did."""
    training: str = ""
    """The judged training's folder, in the run's."""

    @property
    def is_open(self) -> bool:
        return self.state in ("running", "paused")

    @property
    def reached(self) -> int:
        return max(self.held_out, default=0)


@dataclass(frozen=True)
class Records:
    folder: str
    name: str
    space: Space
    maximises: bool

    @classmethod
    def open(cls, folder: str) -> "Records":
        about = read_versioned(f"{folder}/sweep.json")
        space = {key: _axis(own) for key, own in about["space"].items()}
        return cls(folder, folder.rpartition("/")[2], space, about["maximises"])

    def begin(self) -> None:
        space = {key: _described(axis) for key, axis in self.space.items()}
        write_versioned(f"{self.folder}/sweep.json", {"space": space, "maximises": self.maximises})

    def save(self, trial: Trial) -> None:
        write_versioned(self._place(trial.number), msgspec.to_builtins(trial))

    def read(self, known: list[Trial] | None = None) -> list[Trial]:
        """Those of `known` that have come to an end are not read again."""
        ended = {own.number: own for own in known or () if own.state in ("complete", "pruned")}
        count = sum(name.startswith("trial-") for name in storage.names_in(self.folder))
        return [
            ended.get(n) or msgspec.convert(read_versioned(self._place(n)), Trial, str_keys=True)
            for n in range(count)
        ]

    def study(self, store: optuna.storages.BaseStorage) -> optuna.Study:
        """An empty one."""
        direction: Literal["maximize", "minimize"] = "maximize" if self.maximises else "minimize"
        return optuna.create_study(storage=store, study_name=self.name, direction=direction)

    def signed(self, held_out: float) -> float:
        """Optuna takes a study's intermediate values to run in its direction."""
        return -held_out if self.maximises else held_out

    def frozen(self, trial: Trial) -> FrozenTrial:
        frozen = optuna.trial.create_trial(
            state=_STATES[trial.state],
            value=trial.score,
            params=trial.point,
            distributions=dict(self.space),
            intermediate_values={at: self.signed(own) for at, own in trial.held_out.items()},
            user_attrs={"note": trial.note} if trial.note else {},
        )
        frozen.datetime_start = datetime.fromtimestamp(trial.started)
        if trial.ended:
            frozen.datetime_complete = datetime.fromtimestamp(trial.ended)
        return frozen

    def ranked(self, trials: list[Trial]) -> list[Trial]:
        """The best first. Stopped trials follow by how far they came, and failed ones not."""

        def rank(trial: Trial) -> tuple[int, float]:
            if trial.score is not None:
                return -FINISHED - 1, self.signed(trial.score)
            return (0, 0) if trial.note else (-trial.reached, trial.held_out[trial.reached])

        return sorted((own for own in trials if own.state in ("complete", "pruned")), key=rank)

    def _place(self, number: int) -> str:
        return f"{self.folder}/trial-{number:04d}.json"


def _described(axis: Axis) -> Facts:
    if isinstance(axis, optuna.distributions.CategoricalDistribution):
        return {"choices": axis.choices}
    return {"low": axis.low, "high": axis.high, "log": axis.log}


def _axis(described: Facts) -> Axis:
    kinds = optuna.distributions
    if "choices" in described:
        return kinds.CategoricalDistribution(**described)
    is_whole = isinstance(described["low"], int)
    return (kinds.IntDistribution if is_whole else kinds.FloatDistribution)(**described)
