"""A training on given machines: what fits them, and how long it takes."""

import math
from collections.abc import Iterator
from dataclasses import replace

from lexmill.deploy.machines import Machines, this_machine
from lexmill.deploy.trainings import CPU_SHARE, Trained, flops_here
from lexmill.training.footprint import GIB, Footprint
from lexmill.training.settings import Training

USABLE = 0.9
"""The share of a GPU's or a node's memory that workers may plan on."""
RAY_GIB = 1.5
"""Of a node, for Ray's own processes and the driver."""
GPU_SHARE = 0.35
"""Of a GPU's peak, that a training is taken to reach. It has not been measured."""
RAY_TRAIN_SECONDS = 25
DISK_BYTES, ZERO_BYTES = 1e9, 1.7e8
"""A second: to a file, and of weights that a core takes through ZeRO's copies."""
HELD_OUT_COST = 0.27
"""Of a held-out token, against one that is trained on."""


def gib(footprint: Footprint, settings: Training, machines: Machines) -> float:
    """A worker's peak, on its GPU if it has one."""
    device, host = footprint.memory(settings, on_gpu=bool(machines.gpus))
    return (device or host) / GIB


def fits(footprint: Footprint, settings: Training, machines: Machines) -> bool:
    needed = gib(footprint, settings, machines)
    if settings.workers > machines.slots:
        return False
    if machines.gpus:
        return needed <= USABLE * machines.gpu_memory
    beside = RAY_GIB * (settings.is_distributed or not machines.is_this_one)
    return (
        needed * math.ceil(settings.workers / machines.nodes) + beside <= USABLE * machines.memory
    )


def worker_counts(machines: Machines) -> list[int]:
    """Powers of two, and the most. CPU workers that share a node would only share its memory."""
    most = machines.slots if machines.gpus else machines.nodes
    return sorted({*(2**n for n in range(most.bit_length())), most})


def smallest(footprint: Footprint, settings: Training, machines: Machines) -> Training | None:
    """The fewest workers, from those of `settings` up, and for those what costs the least time."""
    counts = sorted(
        n for n in {*worker_counts(machines), settings.workers} if n >= settings.workers
    )

    def layouts() -> Iterator[Training]:
        for offload in (False, True)[: 1 + bool(machines.gpus and settings.weights == "fp32")]:
            for workers in counts:
                for recompute in (False, True):
                    plain = replace(settings, workers=workers, recompute=recompute, offload=offload)
                    stages = (0, 1, 2) if settings.compile else (0, 1, 2, 3)
                    yield from (replace(plain, zero=zero) for zero in stages)  # type: ignore[arg-type]

    return next((own for own in layouts() if fits(footprint, own, machines)), None)


def changes(layout: Training, key: str) -> dict[str, str]:
    """The keys that ask for a layout."""
    found = {"workers": str(layout.workers), "zero": str(layout.zero)}
    found |= {name: "yes" for name in ("recompute", "offload") if getattr(layout, name)}
    return {f"{key}.{name}": value for name, value in found.items()}


def seconds(trained: Trained, layout: Training, machines: Machines) -> float:
    """Another machine's cores are taken to be as fast as this one's."""
    footprint, here = trained.footprint, this_machine()
    tokens = trained.tokens + HELD_OUT_COST * trained.dev_tokens
    flops = footprint.flops(layout, tokens)
    is_alike = machines.gpu == here.gpu
    if trained.token_seconds and is_alike:
        work = trained.token_seconds * tokens * flops / footprint.flops(trained.settings, tokens)
        alone = work if machines.gpus else work * here.cores
    elif machines.gpus:
        alone = flops / (GPU_SHARE * machines.gpu_tflops * 1e12)
    else:
        alone = flops / (CPU_SHARE * flops_here(on_gpu=False) / here.cores)
    used = layout.workers if machines.gpus else min(layout.workers, machines.nodes) * machines.cores

    width = 2 if layout.weights == "bf16" else 4
    whole, learnt = width * (footprint.trained + footprint.frozen), width * footprint.trained
    saves = trained.steps // layout.checkpoint_steps + trained.measurements * layout.keeps_best
    exports = trained.steps // (layout.snapshot_steps or trained.steps + 1)
    files = (3 * learnt * saves + exports * whole) / DISK_BYTES
    files += trained.other_seconds or 2 * whole / DISK_BYTES
    if layout.stage and not machines.gpus:
        alone += trained.steps * learnt / ZERO_BYTES
    on_ray = layout.is_distributed or not machines.is_this_one
    return alone / used + _exchange(trained, layout, machines) + files + RAY_TRAIN_SECONDS * on_ray


def _exchange(trained: Trained, layout: Training, machines: Machines) -> float:
    """The seconds in which gradients and weights travel. ZeRO 2 and 3 send them in every pass."""
    footprint, workers, stage = trained.footprint, layout.workers, layout.stage
    passes = math.ceil(trained.tokens / trained.steps / workers / layout.micro_tokens)
    numbers = footprint.trained * (2 * passes if stage > 1 else 2) + footprint.trained * (stage > 0)
    numbers += 2 * passes * (footprint.trained + footprint.frozen) * (stage == 3)
    sent = numbers * (2 if layout.weights == "bf16" else 4) * (workers - 1) / workers
    rate = machines.gpu_link if workers <= machines.gpus else machines.network
    return trained.steps * sent / (rate * 1e9)
