"""Runs the training loop on Ray Train's workers, and brings its progress back to the driver."""

import os
import socket
import threading
import uuid
from collections.abc import Callable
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
from ray.util.queue import Queue

from lexmill.runtime import cluster, storage
from lexmill.runtime.errors import UserError
from lexmill.training.loop import Job, Progress, train

RESTARTS = 3
_PATIENCE = timedelta(minutes=30)


class _SharedGpus(Backend):  # type: ignore[misc]
    share_cuda_visible_devices = True


class _OwnRendezvous(BackendConfig):  # type: ignore[misc]
    """Ray's torch backend lets torch listen on every interface, so `_join` replaces it."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


def train_on_ray(job: Job, report: Callable[[Progress], None]) -> None:
    """A worker that dies is replaced, and the loop resumes from its own last checkpoint."""
    resources = cluster.training_resources(job.settings.workers)
    news = Queue(actor_options={"num_cpus": 0})
    filesystem, scratch = storage.locate(f"{job.folder}/ray")
    trainer = DataParallelTrainer(
        lambda: _work(job, news),
        backend_config=_OwnRendezvous(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=job.settings.workers,
            use_gpu="GPU" in resources,
            resources_per_worker=dict(resources),
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,
            storage_path=scratch,
            storage_filesystem=pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem)),
            failure_config=ray.train.FailureConfig(max_failures=RESTARTS),
        ),
    )
    fitted = _in_background(trainer.fit)
    mistake = None
    running = True
    while running:
        running = not wait([fitted], timeout=0.5).done
        for message in news.get_nowait_batch(news.size()):
            if isinstance(message, UserError):
                mistake = message
            else:
                report(message)
    news.shutdown()
    storage.remove(f"{job.folder}/ray")
    if mistake:
        raise mistake
    fitted.result()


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


def _work(job: Job, news: Queue) -> None:
    if torch.cuda.is_available():
        torch.cuda.set_device(get_device())
    if job.settings.is_distributed:
        _join()
    try:
        train(job, news.put)
    except UserError as error:  # a restart would not mend it
        news.put(error)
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
