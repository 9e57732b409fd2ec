"""Bracketing transduction grammar (Wu 1997): binary trees whose nodes keep or swap their halves."""

import numba
import numpy as np
import scipy.stats

from lexmill.recipes.xlpe.links import Links
from lexmill.tasks.base import Array


def best_places(gains: Array) -> Array:
    """Each word's new place, under the tree that gains most. Of equals, it swaps least.

    `gains[i, j]` with i < j is what it is worth that j comes before i. A word without a preference
    so stays beside a neighbour.
    """
    sums = np.zeros((len(gains) + 1,) * 2)
    sums[1:, 1:] = (np.triu(gains, 1) - 1e-6).cumsum(0).cumsum(1)
    cuts = _parse(sums)
    places, spans = np.zeros(len(gains), int), [(0, len(gains), 0)]
    for start, end, place in spans:
        if (cut := cuts[start, end]) > 0:
            spans += [(start, cut, place), (cut, end, place + cut - start)]
        elif cut < 0:
            spans += [(-cut, end, place), (start, -cut, place + end + cut)]
        else:
            places[start:end] = place
    return places


def target_places(links: Links, size: int) -> Array:
    """Each source word's mean place in the target, or NaN."""
    sources, targets = np.array(links, int).reshape(-1, 2).T
    with np.errstate(invalid="ignore"):
        return np.bincount(sources, targets, size) / np.bincount(sources, minlength=size)


def wanted_swaps(targets: Array) -> Array:
    """1 where two words change sides, -1 where they do not, and 0 if nothing says."""
    swaps: Array = np.nan_to_num(np.sign(targets[:, None] - targets))
    return swaps


def kendall(places: Array, targets: Array) -> float:
    """Tau-b over the linked words; NaN if those have no order."""
    linked = ~np.isnan(targets)
    if len(set(targets[linked])) < 2:
        return float("nan")
    return float(scipy.stats.kendalltau(places[linked], targets[linked]).statistic)


@numba.njit(cache=True)
def _parse(sums: Array) -> Array:
    """Each span's best cut, which is negative if its halves swap."""
    size = len(sums) - 1
    best = np.zeros((size + 1, size + 1))
    cuts = np.zeros((size + 1, size + 1), np.int64)
    for length in range(2, size + 1):
        for start in range(size - length + 1):
            end = start + length
            for cut in range(start + 1, end):
                swap = sums[cut, end] - sums[start, end] - sums[cut, cut] + sums[start, cut]
                score = best[start, cut] + best[cut, end] + max(swap, 0.0)
                if cut == start + 1 or score > best[start, end]:
                    best[start, end] = score
                    cuts[start, end] = -cut if swap > 0 else cut
    return cuts
