"""The machines that a run is planned for: this one, or those of a cluster profile."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import msgspec
import psutil
import torch
import yaml

from lexmill.runtime import reading, settings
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
    is_this_one: bool = False

    @property
    def slots(self) -> int:
        """For training workers."""
        return self.gpus * self.gpu_nodes or self.cores * self.nodes

    def __str__(self) -> str:
        nodes = "this machine:" if self.is_this_one else f"{self.nodes} nodes of"
        gpus = f", and {self.slots} × {self.gpu or 'GPU'} of {self.gpu_memory:.0f} GiB"
        return f"{nodes} {self.cores} cores and {self.memory:.0f} GiB{gpus * bool(self.gpus)}"


@dataclass(frozen=True)
class _Keys:
    cluster: Machines


@dataclass
class _NodeType:
    resources: dict[str, float] = field(default_factory=dict)
    max_workers: int | None = None


@dataclass
class _Provider:
    worker_ips: list[str] = field(default_factory=list)


@dataclass
class _Profile:
    provider: _Provider
    available_node_types: dict[str, _NodeType] = field(default_factory=dict)
    head_node_type: str = ""
    max_workers: int = 2
    metadata: _NodeType = field(default_factory=_NodeType)
    """Ray allows one's own machines no node types, so their resources stand here."""


def this_machine() -> Machines:
    cores, memory = torch.get_num_threads(), psutil.virtual_memory().total / GIB
    found = Machines(
        nodes=1, cores=min(cores, os.cpu_count() or 1), memory=memory, is_this_one=True
    )
    if not torch.cuda.is_available():
        return found
    card, count = torch.cuda.get_device_properties(0), torch.cuda.device_count()
    speed = next((own for name, (_, own) in GPUS.items() if name.split("-")[0] in card.name), 50)
    memory = card.total_memory / GIB
    return replace(found, gpu=card.name, gpus=count, gpu_memory=memory, gpu_tflops=speed)


def read_machines(keys: Mapping[str, Any], default: Machines) -> Machines:
    """`keys` are those under `cluster.`."""

    def changed(base: Machines) -> Machines:
        return settings.override(_Keys(base), {"cluster": keys}).cluster

    if not keys:
        return default
    base, given = replace(default, is_this_one=False), changed(Machines())
    if given.profile:
        base = _from_profile(given.profile)
    if given.gpu:
        base = _with_gpu(replace(base, gpus=base.gpus or 1), given.gpu, "cluster.gpu")
    found = changed(base)
    if found.gpus and not found.gpu:
        raise UserError(f"Name the kind of GPU, as cluster.gpu=H100. {suggest('', GPUS)}")
    return replace(found, gpu=base.gpu)


def _with_gpu(machines: Machines, name: str, place: str) -> Machines:
    if (kind := name.upper()) not in GPUS:
        raise UserError(
            f"{place}: the GPU {name} is unknown. {suggest(kind, GPUS)} For another, name the "
            "nearest, and set cluster.gpu_memory and cluster.gpu_tflops."
        )
    return replace(machines, gpu=kind, gpu_memory=GPUS[kind][0], gpu_tflops=GPUS[kind][1])


def _from_profile(uri: str) -> Machines:
    """Of the node types with GPUs and of those without, the ones that offer the most."""
    try:
        with reading.open_text(reading.one_file(uri)) as stream:
            profile = msgspec.convert(yaml.safe_load(stream), _Profile, strict=False)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise UserError(f"{uri} is no file for `ray up`: {error}.") from None
    groups = [(len(profile.provider.worker_ips) + 1, profile.metadata.resources)]
    for name, kind in profile.available_node_types.items():
        is_head = name == profile.head_node_type
        most = profile.max_workers * (not is_head) if kind.max_workers is None else kind.max_workers
        if count := min(most, profile.max_workers) + is_head:
            groups.append((count, kind.resources))
    usable = [(count, own) for count, own in groups if own.get("CPU") and own.get("memory")]
    if not usable:
        raise UserError(f"{uri}: no node type states its `CPU` and `memory` under `resources`.")
    nodes, own = max(usable, key=lambda group: group[0] * group[1]["CPU"])
    found = Machines(uri, nodes, int(own["CPU"]), own["memory"] / GIB)
    nodes, own = max(groups, key=lambda group: group[0] * group[1].get("GPU", 0))
    if not own.get("GPU"):
        return found
    kinds = [key.partition(":")[2] for key in own if key.startswith("accelerator_type:")]
    if not kinds:
        raise UserError(f"{uri}: name the GPU under `resources`, as `accelerator_type:H100: 1`.")
    return _with_gpu(replace(found, gpus=int(own["GPU"]), gpu_nodes=nodes), kinds[0], uri)
