"""Runs a study on Ray Tune, with Optuna's sampler. Each of Tune's trials is one stretch of ours.

The study's records alone say where a sweep stands, so Tune's own state is thrown away.
"""

import logging
import pickle
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import optuna
import ray
import torch
from ray import cloudpickle, tune
from ray.tune.search.optuna import OptunaSearch

from lexmill.runtime import cluster, resources
from lexmill.runtime.steps import Step
from lexmill.tuning.space import Point
from lexmill.tuning.study import Study
from lexmill.tuning.trial import Outcome, Stretch

_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_WARN_THRESHOLD_S": "1e9",
}


class _Board:
    """An actor that holds each running trial's work, and the step whose turn it has."""

    def __init__(self) -> None:
        self._work: dict[int, bytes] = {}
        self._turns: dict[int, Step] = {}

    def post(self, number: int, work: bytes) -> None:
        self._work[number] = work

    def work(self, number: int) -> bytes:
        return self._work[number]

    def take(self, number: int, step: Step) -> bool:
        if is_free := all(own != step for other, own in self._turns.items() if other != number):
            self._turns[number] = step
        return is_free

    def release(self, number: int) -> None:
        self._turns.pop(number, None)


class _Trial(tune.Trainable):  # type: ignore[misc]
    """Its process serves one stretch after another, so the libraries are imported once."""

    def setup(self, config: dict[str, Any], board: Any, slots: int, embedded: bool) -> None:
        self._board, self._session = board, partial(cluster.trial, slots, embedded=embedded)

    def reset_config(self, config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        work = pickle.loads(ray.get(self._board.work.remote(self.config["number"])))
        torch.set_num_threads(self.config["threads"] or torch.get_num_threads())
        with self._session():
            outcome = work.run(self._turn) if isinstance(work, Stretch) else work
        return {"done": True, "outcome": list(vars(outcome).values())}

    @contextmanager
    def _turn(self, step: Step) -> Iterator[None]:
        while not ray.get(self._board.take.remote(self.config["number"], step)):
            time.sleep(0.2)
        try:
            yield
        finally:
            ray.get(self._board.release.remote(self.config["number"]))


class _Search(OptunaSearch):  # type: ignore[misc]
    """Gives Tune the stretches that the study has due, and the study their outcomes."""

    def __init__(self, study: Study, board: Any, cores: int, at_once: int) -> None:
        """The trials divide `cores` among them, if they share one machine."""
        super().__init__(study.records.space, "score", "min")
        self._study, self._board, self._cores, self._at_once = study, board, cores, at_once
        self._running: dict[str, int] = {}

    def ask(self, study: optuna.Study) -> Point:
        self._ot_study, self._ot_trials = study, dict[str, Any]()
        return dict(super().suggest("new"))

    def suggest(self, trial_id: str) -> Any:
        if not (due := self._study.begin(self.ask)):
            return None if self._running else self.FINISHED
        self._running[trial_id] = number = due[0]
        ray.get(self._board.post.remote(number, cloudpickle.dumps(due[1])))
        threads = self._cores // min(self._at_once, self._study.left)  # the last one takes all
        return {"number": number, "threads": threads}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """A stretch has only its last."""

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        number = self._running.pop(trial_id)
        # The study retries. Tune would not, where a process dies between two stretches.
        died = Outcome("running", note="its process died, perhaps for want of memory")
        self._board.release.remote(number)
        self._board.post.remote(number, b"")
        self._study.end(number, died if error else Outcome(*result["outcome"]))

    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError  # which is how Tune learns that there is nothing to pickle


def run_on_ray(study: Study, workers: int, most: int) -> None:
    """`workers` are those of a trial that trains on Ray Train, else 0. `most` may run at once.

    No more start than have room for their workers, so none waits for what another holds.
    """
    at_once = max(min(most, study.left, resources.training_slots() // max(workers, 1)), 1)
    share = resources.for_training(max(workers, 1), at_once * max(workers, 1))
    divides = resources.is_one_node() and "CPU" in share and not workers
    board = ray.remote(num_cpus=0, **resources.beside_driver())(_Board).remote()
    search = _Search(study, board, resources.cores() * divides, at_once)
    session = {"slots": at_once * workers, "embedded": cluster.is_embedded()}
    # A trial that only starts workers needs no core, but Tune has it ask for something.
    request = tune.PlacementGroupFactory([{"memory": 1 << 20} if workers else share])
    pending = {"TUNE_MAX_PENDING_TRIALS_PG": str(at_once)}
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as scratch, cluster.environment(_TUNE | pending):
        # `Tuner` would pickle the searcher, and the study with it.
        tune.run(
            tune.with_parameters(_Trial, board=board, **session),
            resources_per_trial=request,
            search_alg=search,
            num_samples=-1,
            max_concurrent_trials=at_once,
            reuse_actors=True,
            raise_on_failed_trial=False,
            storage_path=scratch,
            verbose=0,
        )
    ray.kill(board)
