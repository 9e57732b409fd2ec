"""The machines that a run is planned for: this one, or those of a cluster profile."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec
import psutil
import torch

from lexmill.runtime import profiles, settings
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.settings import Count, Positive
from lexmill.training.footprint import GIB

Size = Annotated[float, msgspec.Meta(gt=0, le=1e6)]

# By Ray's names: GiB, and the makers' dense TFLOP/s in bf16, or in fp32 where there is none.
GPUS = {
    "T4": (15, 8),
    "V100": (16, 15),
    "L4": (22, 121),
    "A10G": (22, 70),
    "L40S": (44, 362),
    "A100-40G": (39, 312),
    "A100-80G": (79, 312),
    "H100": (79, 989),
    "H200": (139, 989),
}


@dataclass(frozen=True)
class Machines:
    profile: str = ""
    """A file for `ray up`, which gives the other keys their defaults."""
    nodes: Positive = 8
    cores: Positive = 8
    memory: Size = 32
    """Cores and GiB of each of the nodes, of which there may be so many."""
    gpu: str = ""
    gpus: Count = 0
    """On each of `gpu_nodes` further nodes."""
    gpu_nodes: Positive = 1
    gpu_memory: Size = 16
    gpu_tflops: Size = 50
    network: Size = 1.25
    gpu_link: Size = 20
    """GB a second between nodes, and between the GPUs of one."""

    @property
    def is_this_one(self) -> bool:
        return isinstance(self, _ThisOne)

    @property
    def slots(self) -> int:
        """For training workers."""
        return self.gpus * self.gpu_nodes or self.cores * self.nodes

    def __str__(self) -> str:
        nodes = "this machine:" if self.is_this_one else f"{self.nodes} × a node of"
        gpus = f", and {self.slots} × {self.gpu or 'GPU'} of {self.gpu_memory:.0f} GiB"
        return f"{nodes} {self.cores} cores and {self.memory:.0f} GiB{gpus * bool(self.gpus)}"


@dataclass(frozen=True)
class _Keys:
    cluster: Machines


class _ThisOne(Machines):
    pass


def this_machine() -> Machines:
    memory = psutil.virtual_memory().total / GIB
    found = _ThisOne(nodes=1, cores=torch.get_num_threads(), memory=memory)
    if not torch.cuda.is_available():
        return found
    card, count = torch.cuda.get_device_properties(0), torch.cuda.device_count()
    words = re.split(r"[ -]", card.name)
    speed = next((own for name, (_, own) in GPUS.items() if name.split("-")[0] in words), 50)
    memory = card.total_memory / GIB
    return replace(found, gpu=card.name, gpus=count, gpu_memory=memory, gpu_tflops=speed)


def read_machines(keys: Mapping[str, Any], default: Machines) -> Machines:
    """`keys` are those under `cluster.`. They go before a profile, and that before `default`."""

    def changed(base: Machines) -> Machines:
        return settings.override(_Keys(base), {"cluster": keys}).cluster

    if not keys:
        return default
    given = changed(Machines())
    base = _from_profile(given.profile) if given.profile else Machines(**vars(default))
    if kind := (given.gpu or base.gpu * bool(given.profile)).upper():
        kind = "A100-40G" if kind == "A100" else kind  # Ray calls both sizes so
        if kind not in GPUS:
            raise UserError(
                f"The GPU {kind} is unknown. {suggest(kind, GPUS)} Give the nearest as "
                "cluster.gpu, and set cluster.gpu_memory and cluster.gpu_tflops."
            )
        memory, speed = GPUS[kind]
        base = replace(base, gpu=kind, gpus=base.gpus or 1, gpu_memory=memory, gpu_tflops=speed)
    found = replace(changed(base), gpu=base.gpu)
    if not found.gpu and (found.gpus or any(key.lower().startswith("gpu_") for key in keys)):
        raise UserError(f"Name the kind of GPU, as cluster.gpu=H100. {suggest('', GPUS)}")
    return found if found.gpus else replace(found, gpu="")


def _from_profile(uri: str) -> Machines:
    """Of the node types with GPUs and of those without, the ones that offer the most."""
    groups = profiles.read_groups(uri)
    workers = [group for group in groups if not group.is_head] or groups
    for group in workers:
        if not (group.resources.get("CPU") and group.resources.get("memory", 0) >= GIB):
            raise UserError(
                f"{uri}: `{group.name}` must state its `CPU`, its `memory` in bytes and any `GPU` "
                "under `resources`."
            )
    data = max(workers, key=lambda group: group.most * group.resources["CPU"])
    found = Machines(uri, data.most, int(data.resources["CPU"]), data.resources["memory"] / GIB)
    best = max(groups, key=lambda group: group.most * group.resources.get("GPU", 0))
    kinds = (key.partition(":")[2] for key in best.resources if key.startswith("accelerator_type:"))
    gpus = int(best.resources.get("GPU", 0))
    return replace(found, gpu=next(kinds, ""), gpus=gpus, gpu_nodes=best.most) if gpus else found
