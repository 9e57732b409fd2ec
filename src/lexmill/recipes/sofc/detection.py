"""The detector of sentences that describe an experiment, and its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from lexmill.inference.predictor import Predictor
from lexmill.metrics.binary import best_threshold, binary_scores
from lexmill.recipes.sofc.sentences import EXPERIMENT, LABELS
from lexmill.runtime import tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import MISTAKES, Array, Batch, Losses, Network, PredictingTask
from lexmill.tasks.classify import Classify, label_losses, second_shares
from lexmill.tasks.head import Head
from lexmill.tasks.tag import Tag

ATTENTION = 100


@dataclass(frozen=True)
class Attend(Tag):
    """The tagger's BiLSTM, with attention over its states. Predicts a sentence's logits."""

    def build(self, dtype: torch.dtype, attention: int = ATTENTION) -> Network:
        return super().build(dtype, attention)

    def window(self, row: Row, ids: list[int], starts: list[int]) -> Row:
        tags = [row.get("label") or LABELS[0]] * len(row["words"])
        return super().window(row | {"tags": tags}, ids, starts)

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        batch = super().collate(network, examples)
        counts = dict.fromkeys(["loss", MISTAKES], len(examples))
        return replace(batch, targets=batch.targets[:, 0], counts=counts)

    def loss(self, network: Network, batch: Batch) -> Losses:
        return label_losses(self.predict(network, batch), batch.targets)

    merge = PredictingTask.merge


def detector(
    model: Model, length: int, lstm: int, vectors: Model | None = None
) -> Attend | Classify:
    if not lstm:
        return Classify(model, length, LABELS)
    return Attend(model, length, LABELS, Head(lstm=lstm, layers=1), vectors)


def chances(predict: Predictor, rows: Sequence[Row]) -> Array:
    """Of each sentence, that it describes an experiment."""
    return second_shares(np.reshape(predict(rows), (-1, 2)))


@step(version=1, uses_model=True)
def score_detector(here: Step, task: Attend | Classify, dev: Step, test: Step) -> Facts:
    predict, sides = Predictor(task), [list(tables.read_rows(own)) for own in (dev, test)]
    return thresholded(sides, [chances(predict, rows) for rows in sides])


def thresholded(sides: Sequence[Sequence[Row]], shares: Sequence[Array]) -> Facts:
    """From the dev and the test sentences: a threshold that suits the first, and the scores."""
    gold = [[row["label"] == EXPERIMENT for row in rows] for rows in sides]
    threshold = best_threshold(gold[0], shares[0], "f1")
    scores = {
        side: binary_scores(wanted, own > threshold)
        for side, wanted, own in zip(("dev", "test"), gold, shares, strict=True)
    }
    kept = ("precision", "recall", "f1")
    return {"threshold": threshold} | {s: {k: own[k] for k in kept} for s, own in scores.items()}
