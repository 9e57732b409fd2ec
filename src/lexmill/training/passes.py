"""Takes a global batch through the model: each worker its share, in as many passes as it needs.

Every term of the loss is divided by its count over the whole batch, so the gradient is the same
however the batch is cut up.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import torch

from lexmill.runtime import tables
from lexmill.runtime.tables import Row
from lexmill.tasks import hardware
from lexmill.tasks.base import MISTAKES, Batch, Losses, TrainableTask
from lexmill.tasks.batching import in_passes, size_of
from lexmill.tasks.fresh import seed_torch
from lexmill.training.batches import Batches
from lexmill.training.engines import Engine

EVALUATED_AT_ONCE = 256


@dataclass
class Totals:
    """Each term's sum and count."""

    sums: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)

    def mean(self, term: str) -> float:
        return self.sums[term] / max(self.counts[term], 1)

    @property
    def loss(self) -> float:
        return sum(self.mean(term) for term in self.sums if term != MISTAKES)


@dataclass(frozen=True)
class Stepper:
    task: TrainableTask
    engine: Engine

    def learn(self, examples: list[Row], rate: float, seed: Sequence[int]) -> tuple[float, float]:
        """One optimiser step: its loss and its gradient's norm. Neither is finite if it failed."""
        engine = self.engine
        while True:
            seed_torch(*seed, engine.rank)
            engine.forward.train()
            loss = self._run(examples, engine.forward, engine.backward).loss
            norm = engine.step(rate)
            if math.isfinite(norm) or not math.isfinite(loss) or engine.loss_scale <= 1:
                return loss, norm
            engine.loss_scale /= 2  # fp16 overflowed. The same batch again, so that none is lost

    def evaluate(self, shards: Sequence[str]) -> Totals:
        batches, totals = Batches(shards, EVALUATED_AT_ONCE, seed=0), Totals()
        self.engine.forward.eval()
        for number in range(batches.per_epoch):
            part = self._run(batches.get(number), self.engine.forward)
            totals.sums.update(part.sums)
            totals.counts.update(part.counts)
        return totals

    def gradient(self, examples: list[Row]) -> torch.Tensor:
        """Past DeepSpeed, whose own gradients stay as they are."""
        engine, parameters = self.engine, list(self.engine.trained.values())
        sizes = [parameter.numel() for parameter in parameters]
        total = torch.zeros(sum(sizes), device=hardware.device())

        def add(loss: torch.Tensor) -> None:
            slopes = torch.autograd.grad(loss * engine.loss_scale, parameters, allow_unused=True)
            for part, slope in zip(total.split(sizes), slopes, strict=True):
                if slope is not None:
                    part += slope.flatten()

        engine.forward.eval()
        self._run(examples, engine.objective, add)
        return engine.total(total)

    def _run(
        self,
        examples: list[Row],
        forward: Callable[[Batch], Losses],
        backward: Callable[[torch.Tensor], None] | None = None,
    ) -> Totals:
        engine, device = self.engine, hardware.device()
        passes = [(self.task.collate(engine.network, p), own) for p, own in self._deal(examples)]
        terms = sorted({term for batch, _ in passes for term in batch.counts})
        counts = engine.reduce([sum(b.counts.get(t, 0) * own for b, own in passes) for t in terms])
        scales = [(term != MISTAKES) / max(n, 1) for term, n in zip(terms, counts, strict=True)]
        weights, zero = torch.tensor(scales, device=device), torch.zeros((), device=device)
        sums = torch.zeros_like(weights)
        formats = [*map(hardware.dtype, (engine.settings.precision, engine.settings.weights))]
        attention = hardware.learning_in(formats[0]) if backward else nullcontext()
        with torch.set_grad_enabled(bool(backward)), hardware.emulating(*formats), attention:
            for batch, own in passes:
                losses = forward(batch)
                values = torch.stack([losses.get(term, zero) for term in terms]) * own
                if backward:
                    backward((values * weights).sum())
                sums += values.detach()
        columns = (engine.reduce(sums.tolist()), counts)
        return Totals(*(Counter(dict(zip(terms, column, strict=True))) for column in columns))

    def _deal(self, examples: list[Row]) -> Iterator[tuple[list[Row], bool]]:
        """This worker's passes, and whether each counts.

        ZeRO communicates in every layer of every pass, so all workers must take as many passes on
        each route. One with less to do repeats the shortest example, with no weight.
        """
        for _, run in itertools.groupby(sorted(examples, key=_route), key=_route):
            alike = list(run)
            shares = self._shares(alike)
            own = shares[self.engine.rank]
            yield from ((part, True) for part in own)
            yield from [([min(alike, key=size_of)], False)] * (max(map(len, shares)) - len(own))

    def _shares(self, examples: list[Row]) -> list[list[list[Row]]]:
        """Each worker's passes."""
        ranks, together = self.engine.ranks, self.task.together
        if together > 1:
            blocks = list(tables.batched(examples, together))
            return [blocks[rank::ranks] for rank in range(ranks)]
        shares: list[list[Row]] = [[] for _ in range(ranks)]
        loads = [0] * ranks
        for example in sorted(examples, key=size_of, reverse=True):
            idlest = loads.index(min(loads))
            shares[idlest].append(example)
            loads[idlest] += size_of(example)
        budget, packed = self.engine.settings.micro_tokens, self.engine.network.packs
        return [in_passes(share, budget, packed=packed) for share in shares]


@dataclass(frozen=True)
class AfterStep:
    """A task's `Stepped`."""

    stepper: Stepper
    examples: list[Row]
    number: int
    dev: Batches

    def held_out(self) -> list[Row]:
        return self.dev.get(self.number)

    def weights(self) -> Iterator[tuple[str, torch.Tensor]]:
        return self.stepper.engine.weights()

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.stepper.engine.total(tensor)

    def gradient(self, examples: list[Row]) -> torch.Tensor:
        return self.stepper.gradient(examples)


def _route(example: Row) -> str:
    return str(example.get("route", ""))
