"""AUC on seen and unseen questions with its spread, and calibration."""

from collections.abc import Sequence

import numpy as np

from lexmill.inference.predictor import Predictor
from lexmill.recipes.adaptive_questions.baselines import DeepTracing, simple_chances
from lexmill.recipes.adaptive_questions.tracing import Chances, chances
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.tasks.base import Array

RESAMPLES, BINS = 100, 10


@step(version=1, uses_model=True)
def score_tracers(
    here: Step,
    task: Chances,
    dkt: DeepTracing | None,
    train: Step,
    earlier: Sequence[Step],
    rows: Step,
) -> Facts:
    """A learner's responses in the `earlier` tables are history, and not scored."""
    known, learners = list(tables.read_rows(train)), list(tables.read_rows(rows))
    sizes = [len(own["answers"]) for own in learners]
    for before in ({row["id"]: row for row in tables.read_rows(own)} for own in earlier[::-1]):
        for own in (own for own in learners if own["id"] in before):
            own |= {key: before[own["id"]][key] + own[key] for key in ("questions", "answers")}
    predict = Predictor(task)
    traced = [own for part in tables.batched(learners, 16) for own in chances(predict, part)]
    found = {"lm-kt": np.concatenate(traced)}
    if dkt:
        found["dkt"] = np.concatenate(Predictor(dkt)(learners))
    found |= simple_chances(known, learners)
    scored = np.concatenate(
        [np.arange(len(own["answers"]))[::-1] < n for own, n in zip(learners, sizes, strict=True)]
    )
    answers = np.concatenate([own["answers"] for own in learners])
    owners = np.repeat(np.arange(len(learners)), [len(own["answers"]) for own in learners])
    questions = {own for row in known for own in row["questions"]}
    seen = np.array([own in questions for row in learners for own in row["questions"]])
    parts = {"all": scored, "seen": scored & seen, "unseen": scored & ~seen}
    return {
        "sizes": {name: int(own.sum()) for name, own in parts.items()},
        "auc": {
            system: {
                name: _auc(answers[at], own[at], owners[at])
                for name, at in parts.items()
                if len(set(answers[at])) > 1
            }
            for system, own in found.items()
        },
        "calibration": {
            name: calibration(answers[scored], found[name][scored])
            for name in ("lm-kt", "dkt")
            if name in found
        },
    }


def calibration(answers: Array, found: Array) -> list[tuple[float, float, int]]:
    """For each tenth that has responses: the mean chance, the share that is right, their count."""
    bins = np.minimum(found * BINS, BINS - 1).astype(int)
    return [
        (float(found[bins == n].mean()), float(answers[bins == n].mean()), int((bins == n).sum()))
        for n in np.unique(bins)
    ]


def _auc(answers: Array, found: Array, owners: Array) -> tuple[float, float]:
    """With its deviation over resampled learners, since one learner's responses go together."""
    learners, random = np.unique(owners, return_inverse=True)[1], np.random.default_rng(0)
    count = learners.max() + 1
    weights = (
        own[learners] for own in random.multinomial(count, np.full(count, 1 / count), RESAMPLES)
    )
    ranks = np.unique(found, return_inverse=True)[1]
    each = [weighted_auc(answers, ranks, w) for w in weights if 0 < w @ answers < w.sum()]
    return weighted_auc(answers, ranks, np.ones(len(answers))), float(np.std(each or [0]))


def weighted_auc(answers: Array, ranks: Array, weights: Array) -> float:
    """From the chances' dense ranks, so that all resamplings share one sorting."""
    right = np.bincount(ranks, weights * answers)
    wrong = np.bincount(ranks, weights) - right
    return float(right @ (wrong.cumsum() - wrong / 2) / (right.sum() * wrong.sum()))
