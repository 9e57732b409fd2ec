"""Whether the generator follows its target and its learner, and writes new and fluent questions."""

import time
from collections.abc import Sequence

import numpy as np

from lexmill.inference.generator import Generator
from lexmill.inference.predictor import Predictor
from lexmill.recipes.adaptive_questions.generator import Generating, write
from lexmill.recipes.adaptive_questions.settings import Writing
from lexmill.recipes.adaptive_questions.tracing import Chances, chances
from lexmill.runtime import tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array
from lexmill.tasks.likelihood import Likelihood

TARGETS = np.arange(1, 10) / 10
POOLS, JUDGED = (10, 100, 1000), 300


@step(version=1, uses_model=True)
def check_control(
    here: Step,
    task: Generating,
    tracer: Chances,
    states: Step,
    known: Sequence[Step],
    how: Writing,
    judge: Model | None,
    seed: int,
) -> Facts:
    """`states` are labelled ones of unseen learners. LM-KT both made the labels and judges here."""
    labelled, trace, generate = list(tables.read_rows(states)), Predictor(tracer), Generator(task)
    longest = {own["id"]: own for own in sorted(labelled, key=lambda own: len(own["answers"]))}
    learners = [*longest.values()][: how.learners]
    old = {own for table in known for row in tables.read_rows(table) for own in row["questions"]}
    pool = sorted(old)
    wanted = [(own, TARGETS.repeat(how.samples).tolist()) for own in learners]
    written = write(generate, how.decode, wanted, seed)
    asked = [own | {"next": texts} for own, texts in zip(learners, written, strict=True)]
    found = np.reshape(chances(trace, asked), (len(learners), len(TARGETS), -1))
    is_new = np.reshape([text not in old for own in written for text in own], found.shape)
    gaps = found - TARGETS[:, None]
    metrics = {
        "rmse_of_targets": _rms(gaps.mean((0, 2))),
        "rmse": _rms(gaps.mean(2)),
        "rmse_of_questions": _rms(gaps),
    }
    metrics |= {"novel": float(is_new.mean())} | _perplexities(Predictor(task), labelled, seed)
    if judge:
        texts = {"generated": [text for own in written for text in own], "real": pool}
        scores = Predictor(Likelihood(judge))(
            [{"texts": tables.spread(own, JUDGED)} for own in texts.values()]
        )
        metrics |= {
            f"fluency_{name}": _perplexity([own]) for name, own in zip(texts, scores, strict=True)
        }
    return {
        "metrics": metrics,
        "means": found.mean(2).tolist(),
        "novel": is_new.mean((0, 2)).tolist(),
        "samples": np.reshape(written[0], found.shape[1:])[:, :3].tolist(),
        "race": _race(generate, trace, how, learners, pool),
    }


def _perplexities(predict: Predictor, states: list[Row], seed: int) -> dict[str, float]:
    others = [states[n] for n in np.random.default_rng(seed).permutation(len(states))]

    def with_others(*keys: str) -> float:
        rows = [
            own | {key: other[key] for key in keys} | {"texts": own["next"]}
            for own, other in zip(states, others, strict=True)
        ]
        return _perplexity(predict(rows))

    return {
        "perplexity": with_others(),
        "perplexity_shuffled_learner": with_others("questions", "answers"),
        "perplexity_shuffled_target": with_others("chances"),
    }


def _race(
    generate: Generator, trace: Predictor, how: Writing, learners: list[Row], pool: list[str]
) -> dict[str, tuple[float, float]]:
    """For one question at each target: the seconds for a learner, and the RMSE."""
    started = time.perf_counter()
    written = [write(generate, how.decode, [(own, TARGETS.tolist())], 0)[0] for own in learners]
    seconds = time.perf_counter() - started
    levels = _levels(trace, learners, written)
    found = {"generating": (seconds / len(learners), _rms(levels - TARGETS))}
    random = np.random.default_rng(0)
    for size in sorted({min(own, len(pool)) for own in POOLS}):
        drawn = [[pool[n] for n in random.choice(len(pool), size, replace=False)] for _ in learners]
        started = time.perf_counter()
        levels = _levels(trace, learners, drawn)
        seconds = time.perf_counter() - started
        gaps = np.abs(levels[:, None] - TARGETS[:, None]).min(2)
        found[f"a pool of {size:,}"] = seconds / len(learners), _rms(gaps)
    return found


def _levels(trace: Predictor, learners: list[Row], texts: list[list[str]]) -> Array:
    """Of shape (learners, questions). One learner at a time, as a tutor would ask."""
    asked = (own | {"next": next_ones} for own, next_ones in zip(learners, texts, strict=True))
    return np.array([chances(trace, [own])[0] for own in asked])


def _perplexity(scores: Sequence[Array]) -> float:
    total, tokens = np.concatenate(scores).sum(0)
    return float(np.exp(-total / tokens))


def _rms(gaps: Array) -> float:
    return float(np.sqrt(np.mean(gaps**2)))
