"""The training loop. Every worker runs it; it knows nothing of Ray or of any one task.

Data order and dropout follow from the seed and the step's number, so a checkpoint needs no random
state, and a resumed run takes the steps that the unbroken one would have taken.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lexmill.runtime import storage
from lexmill.runtime.steps import Facts, write_versioned
from lexmill.tasks import hardware
from lexmill.tasks.base import MISTAKES, Network, TrainableTask
from lexmill.tasks.batching import size_of
from lexmill.tasks.fresh import seed_torch
from lexmill.training import checkpoints, networks, tensorboard
from lexmill.training.batches import Batches
from lexmill.training.engines import Engine, make_engine
from lexmill.training.history import Diverged, History, Paused, Progress, score
from lexmill.training.passes import AfterStep, Stepper
from lexmill.training.settings import Training
from lexmill.training.stopping import Stopped

CURVE_POINTS = 400
RESCALE_STEPS = 1000


@dataclass(frozen=True)
class Job:
    """`train` and `dev` are shards of examples that `task` encoded."""

    task: TrainableTask
    settings: Training
    seed: int
    folder: str
    train: Sequence[str]
    dev: Sequence[str] = ()
    until: int = 0
    """If above 0, the percentage of the steps at which to pause. The result stays the same."""

    @property
    def result(self) -> str:
        """Written once the model is exported."""
        return f"{self.folder}/result.json"

    @property
    def checkpoints(self) -> str:
        return f"{self.folder}/checkpoints"

    def network(self) -> Network:
        seed_torch(self.seed)
        return networks.build(self.task, self.settings)


Report = Callable[[Progress], object]


def train(job: Job, report: Report = lambda _: None, stop: Callable[[], bool] = bool) -> None:
    """Trains from the job's last checkpoint, if it has one, and exports the model.

    After each step, rank 0 calls `report`, and every rank asks `stop`.
    """
    settings = job.settings
    batches, dev = (Batches(own, settings.batch_size, job.seed) for own in (job.train, job.dev))
    steps = settings.steps(batches.rows)
    stepper, history = _start(job, batches)
    engine, resumed_at = stepper.engine, history.step
    unpruned = True
    while history.step < steps and not history.has_stalled(settings.patience):
        if job.until and 100 * history.step >= job.until * steps:
            raise _paused(job, stepper, history)
        loss = _step(job, stepper, history, batches, dev, steps)
        if unpruned and not history.bad_steps:  # only now is the newest checkpoint known to be good
            _prune(job, engine, history, settings.checkpoints)
            unpruned = False
        step, is_last = history.step, history.step == steps
        if job.dev and (step % (settings.eval_steps or batches.per_epoch) == 0 or is_last):
            history.dev_curve.append(_evaluate(job, stepper, history))
        if settings.snapshot_steps and step % settings.snapshot_steps == 0 and not is_last:
            _snapshot(job, engine, step)
        if not engine.rank:
            if history.curve and history.curve[-1]["step"] == step:
                tensorboard.write_events(job.folder, history)
            report(Progress(step, steps, loss, history.tokens / history.train_seconds))
        (stopping,) = engine.reduce([stop()])
        is_best = settings.keeps_best and history.best_step == step
        if stopping or (not is_last and (is_best or step % settings.checkpoint_steps == 0)):
            checkpoints.save(job.checkpoints, engine, vars(history))
            unpruned = True
        if stopping:
            engine.reduce([0])  # nobody leaves before the checkpoint is written
            raise Stopped
    _finish(job, engine, history, {"examples": batches.rows, "resumed_at": resumed_at})


def snapshot_folder(training: str, step: int) -> str:
    return checkpoints.place(f"{training}/snapshots", step)


def _start(job: Job, batches: Batches) -> tuple[Stepper, History]:
    network, saved = job.network(), checkpoints.saved_steps(job.checkpoints)
    hardware.keep_freed_memory(network)
    if not saved:
        return Stepper(job.task, make_engine(job.task, network, job.settings)), History()
    save = checkpoints.place(job.checkpoints, saved[-1])
    history = History(**checkpoints.read_state(save))
    with storage.reading_folder(save) as local:
        checkpoints.load_weights(network, checkpoints.stored_weights(local))
        stepper = Stepper(job.task, make_engine(job.task, network, job.settings))
        stepper.learn([min(batches.get(0), key=size_of)], rate=0.0, seed=[0])
        checkpoints.load_optimizer(local, stepper.engine, history.step)
    stepper.engine.loss_scale = history.loss_scale or 1.0
    return stepper, history


def _step(
    job: Job, stepper: Stepper, history: History, batches: Batches, dev: Batches, steps: int
) -> float:
    started, engine = time.perf_counter(), stepper.engine
    examples, rate = batches.get(history.step), job.settings.rate_at(history.step, steps)
    loss, norm = stepper.learn(examples, rate, [job.seed, history.step + 1])
    if not history.judge(loss, norm, is_last=history.step + 1 == steps):
        raise _diverged(job, engine, history, loss)
    job.task.after_step(engine.network, AfterStep(stepper, examples, history.step, dev))
    if job.settings.precision == "fp16" and history.step % RESCALE_STEPS == 0:
        engine.loss_scale *= 2
    history.loss_scale = engine.loss_scale
    history.tokens += sum(map(size_of, examples))
    history.train_seconds += time.perf_counter() - started
    if (history.step - 1) % math.ceil(steps / CURVE_POINTS) == 0 or history.step == steps:
        history.curve.append({"step": history.step, "loss": loss, "rate": rate, "norm": norm})
    return loss


def _evaluate(job: Job, stepper: Stepper, history: History) -> Facts:
    if history.dev_curve and history.dev_curve[-1]["step"] == history.step:
        return history.dev_curve[-1]
    totals = stepper.evaluate(job.dev)
    if not math.isfinite(totals.loss):
        raise _diverged(job, stepper.engine, history, totals.loss)
    mistakes = {MISTAKES: totals.mean(MISTAKES)} if MISTAKES in totals.sums else {}
    return {"step": history.step, "loss": totals.loss, **mistakes}


def _paused(job: Job, stepper: Stepper, history: History) -> Paused:
    held_out, engine = score(_evaluate(job, stepper, history)), stepper.engine
    is_saved = not engine.rank and history.step in checkpoints.saved_steps(job.checkpoints)
    if not engine.reduce([is_saved])[0]:
        checkpoints.save(job.checkpoints, engine, vars(history))
    engine.reduce([0])  # nobody leaves before the checkpoint is written
    return Paused(held_out)


def _prune(job: Job, engine: Engine, history: History, count: int) -> list[int]:
    """Keeps the best checkpoint and the last good ones, and returns the steps of those."""
    if engine.rank:
        return []
    good = [step for step in checkpoints.saved_steps(job.checkpoints) if step <= history.last_good]
    checkpoints.prune(
        job.checkpoints, {*good[-count:], history.best_step * job.settings.keeps_best}
    )
    return good[-count:]


def _diverged(job: Job, engine: Engine, history: History, loss: float) -> Diverged:
    kept = [
        checkpoints.place(job.checkpoints, step)
        for step in _prune(job, engine, history, job.settings.checkpoints)
    ]
    engine.reduce([0])
    return Diverged(
        f"Training diverged at step {history.step}: the loss is {loss:.3g}. "
        f"Lower the learning rate, now {job.settings.learning_rate:g}."
        + (f" The last good checkpoint is {storage.redact(kept[-1])}." if kept else "")
    )


def _finish(job: Job, engine: Engine, history: History, facts: dict[str, int]) -> None:
    kept = (history.best_step if job.settings.keeps_best else 0) or history.step
    if kept != history.step and job.settings.snapshot_steps:
        _snapshot(job, engine, history.step)
    if kept == history.step:
        _export(job, engine, checkpoints.weights(engine), f"{job.folder}/model")
    elif not engine.rank:
        with storage.reading_folder(checkpoints.place(job.checkpoints, kept)) as local:
            _export(job, engine, checkpoints.stored_weights(local), f"{job.folder}/model")
    if not engine.rank:
        tensorboard.write_events(job.folder, history)
        layout = {
            "workers": engine.ranks,
            "engine": type(engine).__name__,
            "zero": job.settings.stage,
        }
        done = {"steps": history.step, "kept_step": kept}
        shown = ("tokens", "train_seconds", "curve", "dev_curve")
        write_versioned(
            job.result, done | facts | layout | {key: vars(history)[key] for key in shown}
        )
    engine.reduce([0])  # nobody leaves before the model is written


def _snapshot(job: Job, engine: Engine, step: int) -> None:
    _export(job, engine, checkpoints.weights(engine), snapshot_folder(job.folder, step))


def _export(job: Job, engine: Engine, weights: checkpoints.Named, uri: str) -> None:
    """From a network that no engine has sharded, so that `from_pretrained` loads it as it is."""
    if engine.rank:
        for _ in weights:
            pass
        return
    network = job.network()
    checkpoints.load_weights(network, weights)
    networks.merge_adapters(network)
    job.task.finish(network)
    storage.remove(uri)
    with storage.writing_folder(uri) as local:
        network.save_pretrained(local, is_main_process=True)
        job.task.tokenizer.save_pretrained(local)
