"""Starts the training loop on Ray Train's workers, and brings its progress back to the driver.

Ray's helper processes import this module, so it does not import torch, which takes them seconds.
"""

import logging
import pickle
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow.fs
import ray.train
from ray import cloudpickle
from ray.train.backend import Backend, BackendConfig
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from lexmill.runtime import cluster, resources, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.faults import StorageFault, StoreFault
from lexmill.runtime.progress import log
from lexmill.training import stopping
from lexmill.training.history import End, Progress

if TYPE_CHECKING:
    from lexmill.training.loop import Job

RESTARTS = 3
"""In a row, without getting further than before."""
WAITS = 30
"""Ray Train gives up on its workers' start after a minute."""


class _Trainer(DataParallelTrainer):  # type: ignore[misc]
    def _create_default_callbacks(self) -> list[Any]:
        """Without a dashboard, Ray's cleaner cannot work, and waits 12 seconds at the end."""
        callbacks: list[Any] = super()._create_default_callbacks()
        unused = "PlacementGroupCleanerCallback" if cluster.is_embedded() else ""
        return [callback for callback in callbacks if type(callback).__name__ != unused]

    def _register_sigint_handler(self, controller: Any) -> None:
        """Ray's would turn Ctrl-C into an exit with status 0."""


class _Workers(Backend):  # type: ignore[misc]
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: BackendConfig) -> None:
        worker_group.execute(stopping.listen)  # the loop itself runs on another thread


class _OwnRendezvous(BackendConfig):  # type: ignore[misc]
    """Ray's torch backend lets torch listen on every interface, so our workers join without it."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _Workers


class _Mailbox:
    """An actor that takes the workers' news to the driver, and the wish to stop to the workers."""

    def __init__(self) -> None:
        self._news: list[Progress | End] = []
        self._stop = False

    def post(self, *news: Progress | End) -> bool:
        self._news += news
        self._stop |= any(not isinstance(message, Progress) for message in news)
        return self._stop

    def collect(self, stop: bool) -> list[Progress | End]:
        news, self._news = self._news, []
        self._stop |= stop
        return news


def train_on_ray(jobs: Sequence["Job"], report: Callable[[Progress], object]) -> None:
    """Runs the jobs in turn, on the workers that the first asks for.

    A worker that dies or gets SIGTERM is replaced, and the loop resumes from its last checkpoint.
    Ray Train would ask for the same cores again, which the nodes that are left may not have.
    """
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    workers, among = jobs[0].settings.workers, cluster.trial_slots()
    share, furthest, failures, waits = resources.for_training(workers, among), 0, 0, 0

    def follow(now: Progress) -> None:
        nonlocal furthest, failures, waits
        if now.step > furthest:
            furthest, failures, waits = now.step, 0, 0
        report(now)

    while True:
        try:
            return _attempt(jobs, share, follow)
        except ray.train.TrainingFailedError as error:
            if stopping.asked.is_set():
                raise stopping.Stopped from None
            causes = getattr(error, "worker_failures", {}).values()
            fault = next((cause for cause in causes if isinstance(cause, StorageFault)), None)
            if fault and not isinstance(fault, StoreFault):  # new workers would find the same disk
                raise fault from None
            if isinstance(getattr(error, "controller_failure", 0), WorkerGroupStartupTimeoutError):
                if (waits := waits + 1) == WAITS:
                    raise UserError(
                        f"The cluster had no room for {workers} workers for {WAITS} minutes. Add "
                        "nodes or lower train.workers, and the same command resumes the work."
                    ) from None
                log.info("  waiting for room for %d workers", workers)
            elif (failures := failures + 1) > RESTARTS:
                raise fault or error from None
            else:
                log.info("  a worker was lost, so all start again from the last checkpoint")
        resources.ask_nodes(bool)
        with suppress(UserError):  # a lost node may yet be replaced
            share = resources.for_training(workers, among)


def _attempt(
    jobs: Sequence["Job"], share: dict[str, int], report: Callable[[Progress], object]
) -> None:
    workers, scratch = jobs[0].settings.workers, f"{jobs[0].folder}/ray"
    mailbox = ray.remote(num_cpus=0, **resources.beside_driver())(_Mailbox).remote()
    filesystem, path = storage.locate(scratch)
    trainer = _Trainer(
        partial(_work, cloudpickle.dumps(jobs), mailbox),
        backend_config=_OwnRendezvous(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu="GPU" in share, resources_per_worker=dict(share)
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,
            storage_path=path,
            storage_filesystem=pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem)),
            failure_config=ray.train.FailureConfig(
                controller_failure_limit=0, max_preemption_failures=0
            ),
        ),
    )
    ended = threading.Event()
    # Every thread must have left Ray before it is shut down, or the process may crash. So `fit`,
    # which only a signal ends early, runs on the caller's.
    with ThreadPoolExecutor(1) as beside:
        relayed = beside.submit(_relay, mailbox, report, ended)
        failure = None
        try:
            trainer.fit()
        except Exception as error:
            failure = error
        finally:
            ended.set()
    ray.kill(mailbox)
    storage.remove(scratch)
    if ends := relayed.result():
        raise max(ends, key=lambda end: len(str(end)))  # rank 0 knows the most
    if failure:
        raise failure
    if not all(storage.exists(job.result) for job in jobs):
        raise stopping.Stopped


def _work(jobs: bytes, mailbox: Any) -> None:
    from lexmill.training.ray_worker import work

    work(pickle.loads(jobs), mailbox)


def _relay(mailbox: Any, report: Callable[[Progress], object], ended: threading.Event) -> list[End]:
    ends = []
    running = True
    while running:
        running = not ended.wait(0.2)
        for message in ray.get(mailbox.collect.remote(stopping.asked.is_set())):
            if isinstance(message, Progress):
                report(message)
            else:
                ends.append(message)
    return ends
