"""Scores of yes-or-no decisions, and the threshold that makes one of them highest."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def binary_scores(gold: ArrayLike, found: ArrayLike) -> dict[str, float]:
    """`f1` is that of yes, and `f1_multi` its product with that of no."""
    wanted, said = np.asarray(gold, bool), np.asarray(found, bool)
    scores = _from_counts((wanted & said).sum(), said.sum(), wanted.sum(), len(wanted))
    return {name: float(value) for name, value in scores.items()}


def best_threshold(gold: ArrayLike, shares: ArrayLike, measure: str) -> float:
    """Above it lies yes. It is a half unless the rows have both answers, and differ."""
    order = np.argsort(-np.asarray(shares))
    wanted, falling = np.asarray(gold, bool)[order], np.asarray(shares)[order]
    cuts = np.flatnonzero(np.diff(falling))
    if wanted.all() or not wanted.any() or not len(cuts):
        return 0.5
    scores = _from_counts(wanted.cumsum()[cuts], cuts + 1, wanted.sum(), len(wanted))
    best = cuts[scores[measure].argmax()]
    return (float(falling[best]) + float(falling[best + 1])) / 2


def _from_counts(*counts: Any) -> dict[str, Any]:
    hits, said, wanted, rows = (np.asarray(count, float) for count in counts)
    right_no = rows - said - wanted + hits
    yes, no = _share(2 * hits, said + wanted), _share(2 * right_no, 2 * rows - said - wanted)
    spread = np.sqrt(said * wanted * (rows - said) * (rows - wanted))
    return {
        "precision": _share(hits, said),
        "recall": _share(hits, wanted),
        "f1": yes,
        "f1_no": no,
        "f1_multi": yes * no,
        "mcc": _share(hits * rows - said * wanted, spread),
    }


def _share(part: Any, whole: Any) -> Any:
    return part / np.maximum(whole, 1)
