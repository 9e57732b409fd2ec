"""Weighs a model's scores against the candidates' priors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from lexmill.retrieval.vectors import Array
from lexmill.runtime.steps import Facts

LEAST_SHARE = 1e-9


class Scored(NamedTuple):
    """One value for each candidate of a mention."""

    priors: Sequence[float]
    logits: Sequence[float]
    is_right: Sequence[bool]


@dataclass(frozen=True)
class Mix:
    """A candidate's score is `prior` × its log prior + `model` × its logit."""

    prior: float = 0.0
    model: float = 1.0

    def scores(self, priors: Sequence[float], logits: ArrayLike = 0.0) -> Array:
        shares = np.asarray(priors) / (sum(priors) or 1)
        return np.asarray(
            self.prior * np.log(shares.clip(LEAST_SHARE)) + self.model * np.asarray(logits)
        )

    def accuracy(self, mentions: Sequence[Scored]) -> float:
        right = sum(
            one.is_right[int(self.scores(*one[:2]).argmax())] for one in mentions if one.priors
        )
        return right / max(len(mentions), 1)


MODEL_ALONE, PRIOR_ALONE = Mix(), Mix(1.0, 0.0)


def fit_mix(mentions: Sequence[Scored]) -> Mix:
    """The likeliest weights on held-out mentions; the prior alone, if they answer no better."""
    if not (usable := [one for one in mentions if any(one.is_right)]):
        return PRIOR_ALONE
    priors, logits, right = np.zeros((3, len(usable), max(len(one.priors) for one in usable)))
    absent = np.full(priors.shape, -np.inf)
    for row, one in enumerate(usable):
        own = row, slice(len(one.priors))
        priors[own], logits[own] = PRIOR_ALONE.scores(one.priors), one.logits
        right[own], absent[own] = one.is_right, 0

    def loss(weights: Array) -> float:
        scores = weights[0] * priors + weights[1] * logits + absent
        lost = special.logsumexp(scores, 1) - special.logsumexp(scores, 1, right)
        return float(lost.sum() + weights @ weights)  # so that few mentions give no huge weights

    fitted = Mix(*optimize.minimize(loss, [1.0, 0.5], bounds=[(0.01, None), (0, None)]).x.tolist())
    return fitted if fitted.accuracy(usable) > PRIOR_ALONE.accuracy(usable) else PRIOR_ALONE


def remark(weighed: Facts) -> str:
    """What to tell users of a mix that was fitted on so many `mentions`."""
    if weighed["mix"]["model"]:
        return ""
    return (
        f"The prior alone decides: on {weighed['mentions']:,} dev mentions, "
        "the model did not help. Train on more, or give a larger data.dev."
    )


def choice(candidates: Sequence[str], scores: Array) -> dict[str, str | float | None]:
    """The best candidate's `id`, and as `score` its probability among them."""
    if not candidates:
        return {"id": None, "score": None}
    return {"id": candidates[int(scores.argmax())], "score": float(special.softmax(scores).max())}
