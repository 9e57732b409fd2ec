"""The memory and arithmetic that a training takes, from its network and one short forward pass."""

import itertools
from dataclasses import dataclass, replace
from statistics import fmean

import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode

from lexmill.runtime.tables import Row
from lexmill.tasks.base import Network
from lexmill.tasks.batching import size_of
from lexmill.tasks.packing import layer_stacks
from lexmill.training.batches import Batches
from lexmill.training.engines import BUCKET_SIZE
from lexmill.training.loop import Job
from lexmill.training.settings import Training

GIB = 1 << 30
PROBE_TOKENS, SEEN_EXAMPLES = 256, 4096

# What a process holds before any model: Python and the libraries, then DeepSpeed and Ray.
_LIBRARIES, _DEEPSPEED = 0.55 * GIB, 0.25 * GIB
_CUDA_CONTEXT, _CUDA_LIBRARIES = 1 * GIB, 2 * GIB
# The backward pass's own tensors, and the holes that passes of changing sizes leave in the heap.
_SLACK = 1.5


@dataclass(frozen=True)
class Footprint:
    trained: int
    frozen: int
    """Numbers of weights."""
    layers: int
    example_tokens: float
    """The mean."""
    batch_tokens: int
    """The most that was seen in a global batch."""
    least_tokens: int
    """Of the largest pass that cannot be divided."""
    token_bytes: float
    """Of the activations in fp32."""
    token_flops: float
    """Of the forward pass."""

    @classmethod
    def of(cls, job: Job) -> "Footprint":
        """Frozen weights stay mapped from their file, so the model need not fit this machine."""
        plain = replace(job.settings, weights="fp32", recompute=False, compile=False)
        network = replace(job, settings=plain).network().train()
        batches, size = Batches(job.train, plain.batch_size, job.seed), plain.batch_size
        seen = [batches.get(n) for n in range(min(batches.per_epoch, SEEN_EXAMPLES // size + 1))]
        sizes = [size_of(example) for batch in seen for example in batch]
        trained = sum(weight.numel() for weight in network.parameters() if weight.requires_grad)
        weights = sum(tensor.numel() for tensor in (*network.parameters(), *network.buffers()))
        together = min(job.task.together, size)
        return cls(
            trained,
            weights - trained,
            max(sum(map(len, layer_stacks(network.base_model))), 1),
            fmean(sizes),
            max(sum(map(size_of, batch)) for batch in seen),
            max(*sizes, round(together * fmean(sizes))),
            *_probe(job, network, seen[0]),
        )

    def memory(self, settings: Training, *, on_gpu: bool) -> tuple[float, float]:
        """A worker's peak bytes on its GPU, if it has one, and in its machine's memory."""
        width = 2 if settings.weights == "bf16" else 4
        whole, trained = (self.trained + self.frozen) * width, self.trained * width
        stage, workers = settings.stage, settings.workers
        # With ZeRO, the optimiser has its own copy of its share of the weights and gradients.
        states = 1 if settings.optimizer == "adagrad" else 2
        optimiser = trained * ((states + 2) / workers if stage else states)
        gradients = trained / (workers if stage > 1 else 1)
        buckets = min(self.trained, BUCKET_SIZE) * width * bool(stage)
        # A heap keeps the room of the whole weights, which each worker loads.
        held = whole / (workers if stage == 3 and on_gpu else 1) + gradients + buckets
        active = self._activations(settings) * _SLACK
        libraries = _LIBRARIES + _DEEPSPEED * settings.is_distributed
        if not on_gpu:  # the export fills a second network
            return 0.0, libraries + held + optimiser + active + whole
        host = libraries + _CUDA_LIBRARIES + 2 * whole + optimiser * settings.offload
        if settings.precision != "fp32":  # most activations have 16 bits, and so do copied weights
            active = 0.6 * active + whole / 2 * (width == 4 and stage < 3)
        busiest = max(held + optimiser * (not settings.offload) + active, whole)
        return _CUDA_CONTEXT + busiest, host

    def fitting_here(self, settings: Training) -> int:
        """How many such trainings this machine's free memory holds."""
        device, host = self.memory(settings, on_gpu=torch.cuda.is_available())
        if device and device > torch.cuda.get_device_properties(0).total_memory:
            return 0
        return int(psutil.virtual_memory().available // (host * settings.workers))

    def flops(self, settings: Training, tokens: float) -> float:
        """Backward, a layer takes its forward arithmetic again, and once more for its weights."""
        return tokens * self.token_flops * (2 + (not settings.lora) + settings.recompute)

    def _activations(self, settings: Training) -> float:
        share = min(self.batch_tokens / settings.workers, settings.micro_tokens)
        kept = min(1 / self.layers + 0.06, 1) if settings.recompute else 1  # and each layer's input
        return max(share, self.least_tokens) * self.token_bytes * kept


def _probe(job: Job, network: Network, batch: list[Row]) -> tuple[float, float]:
    """The bytes that the forward pass saves, and its arithmetic, for each token."""
    examples = [own for own in batch if own.get("route") == batch[0].get("route")]
    totals = itertools.accumulate(map(size_of, examples))
    examples = examples[: 1 + sum(total < PROBE_TOKENS for total in totals)]
    collated, tokens = job.task.collate(network, examples), sum(map(size_of, examples))
    shapes = {own for weight in network.parameters() for own in (weight.shape, weight.shape[::-1])}
    saved = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.shape not in shapes:  # neither a weight nor its gradient
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        job.task.loss(network, collated)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        job.task.loss(network, collated)
    return sum(saved.values()) / tokens, counter.get_total_flops() / tokens
