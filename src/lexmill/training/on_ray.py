"""Runs the training loop on Ray Train's workers, and brings its progress back to the driver."""

import os
import socket
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from datetime import timedelta
from typing import Any

import pyarrow.fs
import ray.train
import torch
import torch.distributed as dist
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from lexmill.runtime import cluster, storage
from lexmill.runtime.errors import UserError
from lexmill.training import stopping
from lexmill.training.loop import Job, Progress, Report, Stopped, train

RESTARTS = 3
_PATIENCE = timedelta(minutes=30)


class _Workers(Backend):  # type: ignore[misc]
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: BackendConfig) -> None:
        worker_group.execute(stopping.listen)  # the loop itself runs on another thread


class _OwnRendezvous(BackendConfig):  # type: ignore[misc]
    """Ray's torch backend lets torch listen on every interface, so `_join` replaces it."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _Workers


class _Mailbox:
    """An actor that takes the workers' news to the driver, and the wish to stop to the workers."""

    def __init__(self) -> None:
        self._news: list[Progress | UserError] = []
        self._stop = False

    def post(self, *news: Progress | UserError) -> bool:
        self._news += news
        self._stop |= any(isinstance(message, UserError) for message in news)
        return self._stop

    def collect(self, stop: bool) -> list[Progress | UserError]:
        news, self._news = self._news, []
        self._stop |= stop
        return news


def train_on_ray(jobs: Sequence[Job], report: Report) -> None:
    """Runs the jobs in turn, on the workers that the first asks for.

    A worker that dies or gets SIGTERM is replaced, and the loop resumes from its last checkpoint.
    """
    workers, scratch = jobs[0].settings.workers, f"{jobs[0].folder}/ray"
    resources = cluster.training_resources(workers)
    mailbox = ray.remote(num_cpus=0)(_Mailbox).remote()
    filesystem, path = storage.locate(scratch)
    trainer = DataParallelTrainer(
        lambda: _work(jobs, mailbox),
        backend_config=_OwnRendezvous(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu="GPU" in resources, resources_per_worker=dict(resources)
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,
            storage_path=path,
            storage_filesystem=pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem)),
            failure_config=ray.train.FailureConfig(max_failures=RESTARTS),
        ),
    )
    fitted = _in_background(trainer.fit)
    mistakes: list[UserError] = []
    running = True
    while running:
        running = not wait([fitted], timeout=0.2).done
        for message in ray.get(mailbox.collect.remote(stopping.asked.is_set())):
            if isinstance(message, UserError):
                mistakes.append(message)
            else:
                report(message)
    ray.kill(mailbox)
    storage.remove(scratch)
    if mistakes:
        raise max(mistakes, key=lambda mistake: len(str(mistake)))  # rank 0 knows the most
    fitted.result()
    if not all(storage.exists(job.result) for job in jobs):
        raise Stopped


def _in_background(work: Callable[[], object]) -> "Future[object]":
    """On a daemon thread, so that Ctrl-C reaches the caller and the exit waits for nothing."""
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _work(jobs: Sequence[Job], mailbox: Any) -> None:
    def post(*news: Progress | UserError) -> bool:
        if must_stop := bool(ray.get(mailbox.post.remote(*news))):
            stopping.asked.set()
        return must_stop

    if torch.cuda.is_available():
        torch.cuda.set_device(get_device())
    if jobs[0].settings.is_distributed:
        _join()
    try:
        if not broadcast_from_rank_zero(post()):
            for job in jobs:
                train(job, post, stopping.asked.is_set)
    except UserError as error:  # a restart would not mend it
        post(error)
    except Stopped:
        if not post():  # it is this worker that has to go, and not the run
            raise
    if dist.is_initialized():
        dist.destroy_process_group()


def _join() -> None:
    """Forms the process group, with rank 0 listening on its node's own address alone."""
    context = ray.train.get_context()
    rank, ranks = context.get_world_rank(), context.get_world_size()
    address: Any = None
    options: dict[str, Any] = {"timeout": _PATIENCE}
    if rank == 0:
        host = ray.util.get_node_ip_address()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family)
        address = listener.getsockname()[:2]
        options["master_listen_fd"] = listener.detach()
    host, port = broadcast_from_rank_zero(address)
    on_gpu = torch.cuda.is_available()
    os.environ.update(
        RANK=str(rank),
        WORLD_SIZE=str(ranks),
        LOCAL_RANK=str(torch.cuda.current_device() if on_gpu else context.get_local_rank()),
        MASTER_ADDR=host,
        MASTER_PORT=str(port),
    )
    store = dist.TCPStore(host, port, ranks, is_master=rank == 0, **options)  # type: ignore[attr-defined]
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=ranks, timeout=_PATIENCE)
