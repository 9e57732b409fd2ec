"""What each of Ray Train's workers does: join the others, and run the loop."""

import os
import socket
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import psutil
import ray.train
import torch
import torch.distributed as dist
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device

from lexmill.runtime.errors import UserError
from lexmill.training import stopping
from lexmill.training.history import End, Paused, Progress
from lexmill.training.loop import Job, train
from lexmill.training.stopping import Stopped

_PATIENCE = timedelta(minutes=30)


def work(jobs: Sequence[Job], mailbox: Any) -> None:
    def post(*news: Progress | End) -> bool:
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
    except (UserError, Paused) as end:
        post(end)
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
    # Gloo would take the address of the host's name, which is often loopback's.
    own = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == own for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    store = dist.TCPStore(host, port, ranks, is_master=rank == 0, **options)  # type: ignore[attr-defined]
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=ranks, timeout=_PATIENCE)
