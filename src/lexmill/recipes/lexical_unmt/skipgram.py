"""Skip-gram with negative sampling (Mikolov et al. 2013), and fastText's character n-grams.

It runs on one thread, since more would make the result a matter of chance.
"""

from collections.abc import Sequence

import numba
import numpy as np
import scipy.sparse

from lexmill.tasks.base import Array

RATE, LAST_RATE, NEGATIVES = 0.025, 1e-4, 5
COMMON = 1e-3
"""A token with more than about this share of the text is often skipped."""
NGRAM_SIZES = range(3, 7)


class SkipGram:
    """Its tokens are numbered as `tokens` lists them, and `shares` are theirs of the text."""

    def __init__(
        self, tokens: Sequence[str], shares: Array, size: int, window: int, ngrams: bool, seed: int
    ) -> None:
        self._window, self._random = window, np.random.default_rng(seed)
        self._kept = np.sqrt(COMMON / shares) + COMMON / shares
        self._noise = np.cumsum(shares**0.75) / np.sum(shares**0.75)
        self._parts = _parts(tokens, ngrams)
        shape = (self._parts.shape[1], size)
        self._inputs = self._random.uniform(-1 / size, 1 / size, shape).astype(np.float32)
        self._outputs = np.zeros((len(tokens), size), np.float32)

    def learn(self, text: Array, sentences: Array, progress: float) -> None:
        """`sentences` has each token's sentence. `progress` is the share of the training done."""
        kept = self._random.random(len(text)) < self._kept[text]
        rate = RATE + (LAST_RATE - RATE) * progress
        tables = self._inputs, self._outputs, self._parts.indptr, self._parts.indices, self._noise
        _learn(text[kept], sentences[kept], *tables, self._window, rate, self._random)

    def vectors(self) -> Array:
        found: Array = self._parts @ self._inputs
        return found


def _parts(tokens: Sequence[str], ngrams: bool) -> scipy.sparse.csr_array:
    """Each token is the mean of a vector of its own and those of its n-grams."""
    numbers: dict[str, int] = {}
    rows = []
    for own, token in enumerate(tokens):
        word, sizes = f"<{token}>", NGRAM_SIZES if ngrams else ()
        pieces = [word[at : at + size] for size in sizes for at in range(len(word) - size + 1)]
        rows.append([own, *(numbers.setdefault(p, len(tokens) + len(numbers)) for p in pieces)])
    counts = np.array([len(row) for row in rows])
    shares = np.repeat(1 / counts, counts).astype(np.float32)
    return scipy.sparse.csr_array((shares, np.concatenate(rows), np.append(0, counts.cumsum())))


@numba.njit(cache=True, fastmath=True)
def _learn(
    text: Array,
    sentences: Array,
    inputs: Array,
    outputs: Array,
    starts: Array,
    parts: Array,
    noise: Array,
    window: int,
    rate: float,
    random: np.random.Generator,
) -> None:
    vector, change = np.empty_like(inputs[0]), np.empty_like(inputs[0])
    for place, token in enumerate(text):
        own, reach = parts[starts[token] : starts[token + 1]], 1 + int(random.random() * window)
        for other in range(max(place - reach, 0), min(place + reach + 1, len(text))):
            if other == place or sentences[other] != sentences[place]:
                continue
            vector[:], change[:] = 0, 0
            for part in own:
                _add(vector, inputs[part], np.float32(1 / len(own)))
            for draw in range(NEGATIVES + 1):
                target = np.searchsorted(noise[:-1], random.random()) if draw else text[other]
                if draw and target == text[other]:
                    continue
                chance = 0.5 + 0.5 * np.tanh(_dot(vector, outputs[target]) / 2)
                slope = np.float32(rate * ((draw == 0) - chance))
                _add(change, outputs[target], slope)
                _add(outputs[target], vector, slope)
            for part in own:
                _add(inputs[part], change, np.float32(1))


@numba.njit(inline="always")
def _add(total: Array, vector: Array, factor: np.float32) -> None:
    for at in range(len(total)):
        total[at] += factor * vector[at]


@numba.njit(inline="always")
def _dot(first: Array, second: Array) -> np.float32:
    total = np.float32(0)
    for at in range(len(first)):
        total += first[at] * second[at]
    return total
