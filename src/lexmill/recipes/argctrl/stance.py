"""Whether a sentence is an argument on a topic, and for which side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lexmill.formats.arguments import CON, NO_ARGUMENT, PRO
from lexmill.inference.predictor import Predictor
from lexmill.recipes.argctrl.topics import claims
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.settings import Precision
from lexmill.tasks.base import Array
from lexmill.tasks.classify import Classify

STANCE_LABELS = (CON, PRO)
ARGUMENT_LABELS = (NO_ARGUMENT, "ARGUMENT")


@dataclass(frozen=True)
class StanceModels:
    """`sides` is an NLI model, or with `trained` a classifier. `arguments` is a classifier."""

    sides: Model
    trained: bool = False
    arguments: Model | None = None
    margin: float = 0.0
    precision: Precision = "auto"
    theses: dict[str, str] = field(default_factory=dict)

    def claims(self, topic: str) -> tuple[str, str]:
        return claims(topic, self.theses.get(topic, ""))


class StanceLabeller:
    def __init__(self, models: StanceModels) -> None:
        self._models = models
        self._sides = Predictor(Classify(models.sides), models.precision)
        self._arguments = models.arguments and Predictor(
            Classify(models.arguments), models.precision
        )

    def pro_odds(self, topics: Sequence[str], texts: Sequence[str]) -> Array:
        """The log-odds that each text is for its topic, and not against it."""
        if not texts:
            return np.zeros(0)
        for_it, against_it = zip(*map(self._models.claims, topics), strict=True)
        if self._models.trained:
            return _log_odds(self._sides.matrix(texts, for_it))
        logits = self._sides.matrix([*texts, *texts], [*for_it, *against_it])
        follows, denies = nli_columns(self._models.sides, self._sides.network.config.id2label)
        support = (logits[:, follows] - logits[:, denies]).reshape(2, -1)
        return np.asarray((support[0] - support[1]) / 2)

    def label(self, topics: Sequence[str], texts: Sequence[str]) -> list[str]:
        """PRO, CON or NONE. Without a classifier, an argument is a statement that takes a side."""
        if self._arguments and texts:
            pairs = [self._models.claims(topic)[0] for topic in topics]
            asked = np.flatnonzero(_log_odds(self._arguments.matrix(texts, pairs)) > 0).tolist()
        else:
            asked = [index for index, text in enumerate(texts) if "?" not in text[-2:]]
        labels = [NO_ARGUMENT] * len(texts)
        odds = self.pro_odds([topics[i] for i in asked], [texts[i] for i in asked])
        for index, value in zip(asked, odds, strict=True):
            if abs(value) >= self._models.margin:
                labels[index] = PRO if value > 0 else CON
        return labels


def nli_columns(model: Model, labels: Mapping[Any, str]) -> tuple[int, int]:
    """Those for "follows" and "denies"."""
    columns = {name.lower(): int(index) for index, name in labels.items()}
    denies = columns.get("contradiction", columns.get("not_entailment"))
    if "entailment" not in columns or denies is None:
        raise UserError(
            f"{model.location} is no NLI model: its labels are {list(columns)}, "
            "and entailment with contradiction or not_entailment are needed."
        )
    return columns["entailment"], denies


def _log_odds(logits: Array) -> Array:
    return np.asarray(logits[:, 1] - logits[:, 0])
