"""Whether a sentence is an argument on a topic, and for which side."""

from collections.abc import Sequence
from dataclasses import dataclass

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
        for_it, against_it = zip(*map(claims, topics), strict=True)
        if self._models.trained:
            return _log_odds(self._sides.matrix(texts, for_it))
        logits = self._sides.matrix([*texts, *texts], [*for_it, *against_it])
        follows, denies = self._nli_columns()
        support = (logits[:, follows] - logits[:, denies]).reshape(2, -1)
        return np.asarray((support[0] - support[1]) / 2)

    def label(self, topics: Sequence[str], texts: Sequence[str]) -> list[str]:
        """PRO, CON or NONE. Without a classifier, an argument is a statement that takes a side."""
        if self._arguments and texts:
            pairs = [claims(topic)[0] for topic in topics]
            asked = np.flatnonzero(_log_odds(self._arguments.matrix(texts, pairs)) > 0).tolist()
        else:
            asked = [index for index, text in enumerate(texts) if "?" not in text[-2:]]
        margin = 0 if self._arguments else self._models.margin
        labels = [NO_ARGUMENT] * len(texts)
        odds = self.pro_odds([topics[i] for i in asked], [texts[i] for i in asked])
        for index, value in zip(asked, odds, strict=True):
            if abs(value) >= margin:
                labels[index] = PRO if value > 0 else CON
        return labels

    def _nli_columns(self) -> tuple[int, int]:
        columns = {name.lower(): i for i, name in self._sides.network.config.id2label.items()}
        denies = columns.get("contradiction", columns.get("not_entailment"))
        if "entailment" not in columns or denies is None:
            raise UserError(
                f"{self._models.sides.location} is no NLI model: its labels are {list(columns)}, "
                "and entailment with contradiction or not_entailment are needed."
            )
        return columns["entailment"], denies


def _log_odds(logits: Array) -> Array:
    return np.asarray(logits[:, 1] - logits[:, 0])
