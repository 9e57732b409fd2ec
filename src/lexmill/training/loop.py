"""The training loop. Every worker runs it; it knows nothing of Ray or of any one task.

Data order and dropout follow from the seed and the step's number, so a checkpoint needs no random
state, and a resumed run takes the steps that the unbroken one would have taken.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, write_versioned
from lexmill.runtime.tables import Row
from lexmill.tasks import hardware
from lexmill.tasks.base import TrainableTask, by_token_budget
from lexmill.training import checkpoints
from lexmill.training.batches import Batches
from lexmill.training.engines import Engine, make_engine
from lexmill.training.settings import Training

CURVE_POINTS = 400


@dataclass(frozen=True)
class Job:
    """`train` and `dev` are shards of examples that `task` encoded."""

    task: TrainableTask
    settings: Training
    seed: int
    folder: str
    train: Sequence[str]
    dev: Sequence[str] = ()

    @property
    def result(self) -> str:
        """Written once the model is exported."""
        return f"{self.folder}/result.json"

    @property
    def checkpoints(self) -> str:
        return f"{self.folder}/checkpoints"


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int
    loss: float
    tokens_per_second: float


@dataclass
class _State:
    step: int = 0
    tokens: int = 0
    train_seconds: float = 0.0
    curve: list[Facts] = field(default_factory=list)
    dev_curve: list[Facts] = field(default_factory=list)


def train(job: Job, report: Callable[[Progress], None] = lambda _: None) -> None:
    """Trains from the job's last checkpoint, if it has one, and exports the model."""
    hardware.keep_freed_memory()
    settings = job.settings
    batches = Batches(job.train, settings.batch_size, job.seed)
    steps = min(batches.per_epoch * settings.epochs, settings.max_steps or math.inf)
    steps = int(steps)
    stepper, state = _start(job, filler=batches.get(0)[-1])
    engine, resumed_at = stepper.engine, state.step
    while state.step < steps:
        started = time.perf_counter()
        _seed(job.seed, state.step + 1, engine.rank)
        examples = batches.get(state.step, engine.rank, engine.ranks)
        totals = stepper.run(examples, learn=True)
        loss, rate = totals.loss, settings.rate_at(state.step, steps)
        norm = engine.step(rate) if math.isfinite(loss) else math.nan
        if not math.isfinite(norm):
            raise UserError(
                f"Training diverged at step {state.step + 1}: the loss is {loss:.3g}. "
                f"Lower the learning rate, now {settings.learning_rate:g}."
            )
        state.step += 1
        state.tokens += totals.tokens
        state.train_seconds += time.perf_counter() - started
        if state.step % math.ceil(steps / CURVE_POINTS) == 0 or state.step == steps:
            state.curve.append({"step": state.step, "loss": loss, "rate": rate, "norm": norm})
        if job.dev and (state.step % batches.per_epoch == 0 or state.step == steps):
            state.dev_curve.append({"step": state.step, "loss": _dev_loss(job, stepper)})
        if state.step % settings.checkpoint_steps == 0 and state.step < steps:
            checkpoints.save(job.checkpoints, engine, vars(state))
        if not engine.rank:
            report(Progress(state.step, steps, loss, state.tokens / state.train_seconds))
    checkpoints.export(f"{job.folder}/model", engine, job.task)
    if not engine.rank:
        layout = {"workers": engine.ranks, "engine": type(engine).__name__, "zero": settings.zero}
        facts = {"examples": batches.rows, "resumed_at": resumed_at, **layout, **vars(state)}
        write_versioned(job.result, {"steps": facts.pop("step"), **facts})
    engine.reduce([0])  # nobody leaves before the model is written


@dataclass(frozen=True)
class _Totals:
    """Of one global batch: each term's sum and count."""

    sums: dict[str, float]
    counts: dict[str, float]
    tokens: int

    @property
    def loss(self) -> float:
        return sum(value / max(self.counts[term], 1) for term, value in self.sums.items())


@dataclass(frozen=True)
class _Stepper:
    """Takes a worker's part of a global batch through the model, in micro-batches."""

    task: TrainableTask
    engine: Engine
    filler: Row

    def run(self, examples: list[Row], *, learn: bool) -> _Totals:
        engine = self.engine
        groups = by_token_budget(examples, engine.settings.micro_tokens)
        # ZeRO communicates in every pass, so a worker with less to do adds passes of no weight.
        passes = int(engine.reduce([max(len(groups), 1)], largest=True)[0])
        padded = groups + [[self.filler]] * (passes - len(groups))
        batches = [self.task.collate(engine.network, group) for group in padded]
        terms = sorted(batches[0].counts)
        own = [sum(batch.counts[term] for batch in batches[: len(groups)]) for term in terms]
        tokens, *counts = engine.reduce([sum(len(e["input_ids"]) for e in examples), *own])
        scales = 1 / torch.tensor(counts, device=hardware.device()).clamp(min=1)
        sums = torch.zeros(len(terms), device=hardware.device())
        engine.forward.train(learn)
        with torch.set_grad_enabled(learn):
            for index, batch in enumerate(batches):
                losses = engine.forward(batch)
                values = torch.stack([losses[term] for term in terms]) * (index < len(groups))
                if learn:
                    engine.backward((values * scales).sum())
                sums += values.detach()
        by_term = [dict(zip(terms, v, strict=True)) for v in (engine.reduce(sums.tolist()), counts)]
        return _Totals(by_term[0], by_term[1], int(tokens))


def _seed(*numbers: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def _start(job: Job, filler: Row) -> tuple[_Stepper, _State]:
    _seed(job.seed)  # for a new head
    network = job.task.build(torch.float32)
    if (save := checkpoints.latest(job.checkpoints)) is None:
        return _Stepper(job.task, make_engine(job.task, network, job.settings), filler), _State()
    state = _State(**{k: v for k, v in checkpoints.read_state(save).items() if k != "format"})
    with storage.reading_folder(save) as local:
        checkpoints.load_weights(local, network)
        stepper = _Stepper(job.task, make_engine(job.task, network, job.settings), filler)
        stepper.run([], learn=True)
        stepper.engine.step(learning_rate=0.0)
        checkpoints.load_optimizer(local, stepper.engine, state.step)
    return stepper, state


def _dev_loss(job: Job, stepper: _Stepper) -> float:
    batches = Batches(job.dev, 256, job.seed)
    rank, ranks = stepper.engine.rank, stepper.engine.ranks
    parts = [
        stepper.run(batches.get(number, rank, ranks), learn=False)
        for number in range(batches.per_epoch)
    ]
    sums = {term: sum(part.sums[term] for part in parts) for term in parts[0].sums}
    counts = {term: sum(part.counts[term] for part in parts) for term in sums}
    return _Totals(sums, counts, 0).loss
