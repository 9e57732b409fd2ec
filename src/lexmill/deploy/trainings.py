"""A training's few first steps, if this machine can take them, and what they say of the rest."""

import functools
import math
import os
import time
from dataclasses import dataclass, replace

import torch

from lexmill.runtime import storage
from lexmill.tasks import hardware
from lexmill.tasks.batching import size_of
from lexmill.training.batches import Batches
from lexmill.training.footprint import Footprint
from lexmill.training.loop import Job, snapshot_folder, train
from lexmill.training.settings import Training

LEAST_STEPS = 3
CPU_SHARE = 0.7
"""Of the rate of a large matrix product, that a training reaches."""


@dataclass(frozen=True)
class Trained:
    settings: Training
    footprint: Footprint
    steps: int
    tokens: float
    measurements: int
    dev_tokens: float
    """Over all the held-out measurements."""
    token_seconds: float = 0
    other_seconds: float = 0
    """For each token, and for loading and export, as one process here took; 0 if none did."""


def try_training(job: Job, examples: int, dev: int, seconds: float, limit: float) -> Trained:
    """Leaves a model for the later steps: the one of those few steps, or else the untrained one."""
    settings, footprint = job.settings, Footprint.of(job)
    steps, per_epoch = settings.steps(examples), math.ceil(examples / settings.batch_size)
    step_tokens = examples / per_epoch * footprint.example_tokens
    measurements = math.ceil(steps / (settings.eval_steps or per_epoch)) * bool(dev)
    dev_tokens = measurements * dev * footprint.example_tokens
    found = Trained(settings, footprint, steps, steps * step_tokens, measurements, dev_tokens)

    alone = replace(settings, workers=1, zero=0, offload=False, deepspeed={}, compile=False)
    step_seconds = footprint.flops(alone, step_tokens) / (CPU_SHARE * flops_here())
    if LEAST_STEPS * step_seconds < limit and footprint.fitting_here(alone):
        count = min(max(int(2 * seconds / step_seconds), LEAST_STEPS), 50, steps)
        found = _timed(found, replace(job, settings=_brief(alone, count, steps)))
    else:
        _stand_in(job)
    for number in [*range(0, steps, settings.snapshot_steps or steps)[1:], steps]:
        os.makedirs(os.path.dirname(snapshot := snapshot_folder(job.folder, number)), exist_ok=True)
        os.symlink(f"{job.folder}/model", snapshot)
    return found


@functools.cache
def flops_here(*, on_gpu: bool = True) -> float:
    """A second, in a large matrix product: on the GPU, if there is one."""
    device = hardware.device() if on_gpu else torch.device("cpu")
    size, dtype = (8192, hardware.dtype("auto")) if device.type == "cuda" else (1024, torch.float32)
    matrix, times = torch.randn(size, size, device=device, dtype=dtype), []
    for _ in range(8):
        started = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        times.append(time.perf_counter() - started)
    return 2.0 * size**3 / min(times)


def _brief(settings: Training, count: int, steps: int) -> Training:
    """The whole training's warm-up, without which the first steps might diverge."""
    rising = settings.warmup_steps or round(settings.warmup * steps)
    once = {"eval_steps": count, "checkpoint_steps": count, "max_steps": count, "epochs": count}
    return replace(settings, warmup_steps=rising, snapshot_steps=0, keep="last", **once)  # type: ignore[arg-type]


def _timed(found: Trained, job: Job) -> Trained:
    """The first step allocates the optimiser's state, so it counts among the other seconds."""
    rates: list[float] = []
    started = time.perf_counter()
    train(job, lambda now: rates.append(now.tokens_per_second))
    wall, batches = (
        time.perf_counter() - started,
        Batches(job.train, job.settings.batch_size, job.seed),
    )
    sizes = [sum(map(size_of, batches.get(n))) for n in range(len(rates))]
    seconds, tokens = sum(sizes) / rates[-1], sum(sizes)
    if len(rates) > 1:
        seconds, tokens = seconds - sizes[0] / rates[0], tokens - sizes[0]
    return replace(
        found, token_seconds=seconds / tokens, other_seconds=wall - seconds / tokens * sum(sizes)
    )


def _stand_in(job: Job) -> None:
    model = job.task.model
    os.makedirs(job.folder, exist_ok=True)
    if model.on_hub or storage.is_local(model.location):
        os.symlink(model.config_uri().rpartition("/")[0], f"{job.folder}/model")
    else:
        storage.copy_folder(model.location, f"{job.folder}/model")
