"""Runs a study's trials: Ray Tune asks Optuna for their settings, and ASHA stops the weak ones.

The study's records alone say where a sweep stands, so Tune's own state is thrown away.
"""

import pickle
import queue
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import ray
import torch
from optuna.trial import TrialState
from ray import cloudpickle, tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from lexmill.runtime import cluster, resources
from lexmill.runtime.steps import Step
from lexmill.training.history import Progress
from lexmill.tuning.records import FINISHED
from lexmill.tuning.study import Study
from lexmill.tuning.trial import Assignment, Outcome, Pruned

RETRIES = 2
"""Of a trial whose process died."""

_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_WARN_THRESHOLD_S": "1e9",
}


@dataclass(frozen=True)
class _Room:
    """How the trials share the cluster."""

    at_once: int
    slots: int
    """For the workers of all trials, if those train on Ray Train; else 0."""
    cores: int
    """Of the one machine that the trials divide among them; else 0."""
    is_embedded: bool


class _Board:
    """An actor that holds each running trial's work, and the step whose turn it has."""

    def __init__(self) -> None:
        self._work: dict[int, bytes] = {}
        self._turns: dict[int, Step] = {}

    def post(self, number: int, work: bytes) -> None:
        self._work[number] = work

    def work(self, number: int) -> bytes:
        return self._work[number]

    def end(self, number: int) -> None:
        del self._work[number]

    def running(self) -> int:
        return len(self._work)

    def take(self, number: int, step: Step) -> bool:
        if is_free := all(own != step for other, own in self._turns.items() if other != number):
            self._turns[number] = step
        return is_free

    def release(self, number: int) -> None:
        self._turns.pop(number, None)


class _Trial(tune.Trainable):  # type: ignore[misc]
    """The work has a thread of its own, which waits at each rung for Tune to ask for the next."""

    def setup(self, config: dict[str, Any], board: Any, room: _Room) -> None:
        self._board, self._room = board, room
        self._thread: threading.Thread | None = None
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self.cleanup()
        self._number, self._is_pruned, self._counted = config["number"], False, 0.0
        self._asked = threading.Semaphore(0)
        self._results: queue.Queue[dict[str, Any] | BaseException] = queue.Queue()
        return True

    def step(self) -> dict[str, Any]:
        if self._thread:
            self._asked.release()
        else:
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()
        if isinstance(result := self._results.get(), BaseException):
            raise result
        return result

    def cleanup(self) -> None:
        """Waits for the training to end, or Ray Train's workers would hold their cores for good."""
        if self._thread:
            self._is_pruned = True
            self._asked.release()
            self._thread.join()
            self._thread = None

    def _work(self) -> None:
        try:
            work = pickle.loads(ray.get(self._board.work.remote(self._number)))
            with cluster.trial(self._room.slots, embedded=self._room.is_embedded):
                outcome = work if isinstance(work, Outcome) else work.run(self._report, self._turn)
            self._results.put(_last_result(outcome))
        except BaseException as error:
            self._results.put(error)

    def _report(self, now: Progress) -> None:
        if self._room.cores and time.monotonic() > self._counted + 1:
            # The last trials take over the cores of those that have ended.
            running, self._counted = ray.get(self._board.running.remote()), time.monotonic()
            torch.set_num_threads(max(self._room.cores // max(running, 1), 1))
        if now.watched:
            self._results.put(_result(now.watched))
            self._asked.acquire()
        if self._is_pruned:
            raise Pruned

    @contextmanager
    def _turn(self, step: Step) -> Iterator[None]:
        while not ray.get(self._board.take.remote(self._number, step)):
            time.sleep(0.2)
        try:
            yield
        finally:
            ray.get(self._board.release.remote(self._number))


class _Search(OptunaSearch):  # type: ignore[misc]
    """Records each event in the study. Ray's own would call a stopped trial complete."""

    def __init__(self, study: Study, board: Any = None) -> None:
        records = study.records
        mode = "max" if records.maximises else "min"
        super().__init__(records.space, "score", mode, storage=study.store, study_name=records.name)
        self._study, self._ot_study, self._board = study, study.optuna, board
        self.work: Assignment | Outcome
        self.cause = ""

    def suggest(self, trial_id: str) -> Any:
        if self._study.is_hopeless:
            return self.FINISHED
        self._study.prepare()
        super().suggest(trial_id)
        asked = self._ot_trials[trial_id]
        self.work = self._study.begin(asked.number, asked.params)
        if self._board:
            ray.get(self._board.post.remote(asked.number, cloudpickle.dumps(self.work)))
        return {"number": asked.number}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "held_out" in result:
            asked, percent, own = self._ot_trials[trial_id], result["percent"], result["held_out"]
            with warnings.catch_warnings(action="ignore"):  # that a retried trial reports again
                asked.report(self._study.records.signed(own), percent)
            self._study.note(asked.number, percent, own)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        asked = self._ot_trials[trial_id]
        self.on_trial_result(trial_id, result or {})  # Tune passes a stopped trial's last one here
        died = Outcome("failed", note=f"Its process failed {RETRIES + 1} times. {self.cause}")
        outcome = died if error else Outcome(*result.get("outcome", ["pruned"]))
        states = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}
        self._ot_study.tell(asked, outcome.score, states.get(outcome.state, TrialState.FAIL))
        self._study.end(asked.number, outcome)
        if self._board:
            self._board.end.remote(asked.number)
            if error:
                self._board.release.remote(asked.number)

    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError  # which is how Tune learns that there is nothing to pickle


class _Retries(tune.Callback):  # type: ignore[misc]
    """Tune tells a searcher that a trial failed for good, but neither why nor of a retry."""

    def __init__(self, search: _Search, board: Any) -> None:
        self._search, self._board = search, board

    def on_trial_recover(self, trial: Any, **_: Any) -> None:
        self._search.cause = str(trial.get_pickled_error() or "").strip().rpartition("\n")[2]
        self._board.release.remote(trial.config["number"])  # its retry may have to wait for room


def run_here(study: Study) -> None:
    """One trial after another, in this process."""
    search, scheduler = _Search(study), _scheduler(study)

    def report(trial: Any, now: Progress) -> None:
        if now.watched:
            search.on_trial_result(trial.trial_id, result := _result(now.watched))
            if scheduler.on_trial_result(None, trial, result) == scheduler.STOP:
                raise Pruned

    for trial in (SimpleNamespace(trial_id=str(count)) for count in range(study.left)):
        if search.suggest(trial.trial_id) == search.FINISHED:
            return
        scheduler.on_trial_add(None, trial)
        if isinstance(outcome := search.work, Assignment):
            try:
                outcome = outcome.run(partial(report, trial), nullcontext)
            except (MemoryError, RuntimeError) as error:  # as torch runs out of memory
                outcome = Outcome("failed", note=repr(error))
        search.on_trial_complete(trial.trial_id, _last_result(outcome))


def run_on_ray(study: Study, workers: int, most: int) -> None:
    """`workers` are those of a trial that trains on Ray Train, else 0. `most` may run at once.

    No more start than have room for their workers, so none waits for what another holds.
    """
    at_once = max(min(most, study.left, resources.training_slots() // max(workers, 1)), 1)
    share = resources.for_training(max(workers, 1), at_once * max(workers, 1))
    divides = resources.is_one_node() and "CPU" in share and not workers
    room = _Room(at_once, at_once * workers, resources.cores() * divides, cluster.is_embedded())
    board = ray.remote(num_cpus=0, **resources.beside_driver())(_Board).remote()
    search = _Search(study, board)
    # A trial that only starts workers needs no core, but Tune has it ask for something.
    request = tune.PlacementGroupFactory([{"memory": 1 << 20} if workers else share])
    pending = {"TUNE_MAX_PENDING_TRIALS_PG": str(at_once)}
    with tempfile.TemporaryDirectory() as scratch, cluster.environment(_TUNE | pending):
        # `Tuner` would pickle the searcher, and the study with it.
        tune.run(
            tune.with_parameters(_Trial, board=board, room=room),
            resources_per_trial=request,
            search_alg=search,
            scheduler=_scheduler(study),
            num_samples=study.left,
            max_concurrent_trials=at_once,
            reuse_actors=True,
            max_failures=RETRIES,
            raise_on_failed_trial=False,
            callbacks=[_Retries(search, board)],
            storage_path=scratch,
            verbose=0,
        )
    ray.kill(board)


def _scheduler(study: Study) -> Any:
    """ASHA, which knows the scores of the trials that have ended."""
    how = study.request.how
    scheduler = ASHAScheduler("percent", "held_out", "min", FINISHED, how.grace, how.reduction)
    for ended in study.records.ranked(study.trials):
        trial = SimpleNamespace(trial_id=f"ended-{ended.number}")
        scheduler.on_trial_add(None, trial)
        for watched in sorted(ended.held_out.items()):
            scheduler.on_trial_result(None, trial, _result(watched))
    return scheduler


def _result(watched: tuple[int, float]) -> dict[str, Any]:
    return {"percent": watched[0], "held_out": watched[1]}


def _last_result(outcome: Outcome) -> dict[str, Any]:
    return {"done": True, "outcome": list(vars(outcome).values())}
