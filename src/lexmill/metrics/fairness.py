"""How far a classifier's rates of error differ between groups (Dixon et al. 2018)."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike


def error_rates(gold: ArrayLike, found: ArrayLike) -> dict[str, float]:
    """`fpr` and `fnr`, each if there are rows to have it."""
    wanted, said = np.asarray(gold, bool), np.asarray(found, bool)
    wrong = {"fpr": said[~wanted], "fnr": ~said[wanted]}
    return {name: float(own.mean()) for name, own in wrong.items() if len(own)}


def equality_differences(
    gold: ArrayLike, found: ArrayLike, groups: Mapping[str, ArrayLike]
) -> dict[str, float]:
    """`fped` and `fned`, from each group's mask. Each needs two groups, and its rate in all."""
    wanted, said = np.asarray(gold), np.asarray(found)
    whole = error_rates(wanted, said)
    each = [error_rates(wanted[mask], said[mask]) for mask in map(np.asarray, groups.values())]
    return {
        f"{rate[:2]}ed": sum(abs(value - own[rate]) for own in each)
        for rate, value in whole.items()
        if len(each) > 1 and all(rate in own for own in each)
    }
