"""Whether one system is better than another on the same rows. Both tests are one-sided."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 10_000


def bootstrap_p(first: ArrayLike, second: ArrayLike) -> float:
    """The share of resampled test sets on which the first's F1 is not above the second's.

    Each has a row for each sentence: its right, its predicted and its gold spans (Koehn 2004).
    """
    kinds, counts = np.unique(np.hstack([first, second]), axis=0, return_counts=True)
    generator, wins = np.random.default_rng(0), 0
    for _ in range(RESAMPLES // 1000):  # equal sentences are drawn as one kind
        sums = generator.multinomial(counts.sum(), counts / counts.sum(), 1000) @ kinds
        ours, theirs = (own[0] / np.maximum(own[1] + own[2], 1) for own in np.split(sums.T, 2))
        wins += int((ours > theirs).sum())
    return 1 - wins / RESAMPLES


def williams_p(gold: Sequence[float], first: Sequence[float], second: Sequence[float]) -> float:
    """That the first correlates no more with `gold` than the second does (Williams 1959).

    It is NaN for a constant system, or fewer than four rows.
    """
    import scipy.stats

    n = len(gold)
    with np.errstate(all="ignore"):
        (_, a, b), (_, _, both), _ = r = np.corrcoef([gold, first, second])
        if n > 3 and both > 1 - 1e-12:
            return 0.5
        spread = 2 * np.linalg.det(r) * (n - 1) / (n - 3) + (a + b) ** 2 / 4 * (1 - both) ** 3
        t = (a - b) * np.sqrt((n - 1) * (1 + both) / spread)
    return float(scipy.stats.t.sf(t, n - 3))
