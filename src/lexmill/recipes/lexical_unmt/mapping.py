"""Maps two languages' vectors into one space with no dictionary (Artetxe et al. 2018)."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from lexmill.tasks.base import Array

NEIGHBOURS, CHUNK_ROWS = 10, 1024
KEPT_SHARES, ROUNDS = (0.1, 0.2, 0.4, 0.8, 1.0), 30
SORTED_WORDS = 4000


def unit(vectors: Array) -> Array:
    found: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return found


def normalised(vectors: Array) -> Array:
    return unit((own := unit(vectors)) - own.mean(0))


def nearest(
    asked: Array,
    among: Array,
    crowd: Array | None = None,
    kept: float = 1,
    random: np.random.Generator | None = None,
) -> Array:
    """By cosine, or with a `crowd` of the asked language's vectors by CSLS. All have length 1.

    CSLS(x, y) = 2 cos(x, y) - r(x) - r(y), of which r(x) changes no ranking. With `kept`, only that
    share of the candidates is seen.
    """
    hubs, found = 0 if crowd is None else _nearness(among, crowd), []
    for at in range(0, len(asked), CHUNK_ROWS):
        scores = 2 * asked[at : at + CHUNK_ROWS] @ among.T - hubs
        if random and kept < 1:
            scores -= 10 * (random.random(scores.shape, np.float32) > kept)
        found.append(scores.argmax(1))
    return np.concatenate(found)


def rotation(first: Array, second: Array, same: Sequence[tuple[int, int]], seed: int) -> Array:
    """That takes `second` to `first`. Both are normalised, with the commonest first.

    It starts from the pairs of tokens that are spelt the `same`, and from those whose sorted
    cosines are alike. The start that ends in the closer dictionary wins.
    """
    count = min(len(first), len(second), SORTED_WORDS)
    shapes = [normalised(np.sort(own[:count] @ own[:count].T)) for own in (first, second)]
    starts = [_dictionary(shapes[0], shapes[1]), *([np.array(same).T] if same else [])]
    random = np.random.default_rng(seed)
    ends = [_self_learn(first, second, own, random) for own in starts]
    return max(ends, key=lambda own: own[0])[1]


def _self_learn(
    first: Array, second: Array, pairs: Array, random: np.random.Generator
) -> tuple[float, Array]:
    """Fits and induces in turn. Hiding candidates at first keeps it out of poor optima."""
    for kept in np.repeat(KEPT_SHARES, ROUNDS):
        turn = scipy.linalg.orthogonal_procrustes(second[pairs[1]], first[pairs[0]])[0]
        before, pairs = pairs, _dictionary(first, second @ turn, kept, random)
        if kept == 1 and np.array_equal(before, pairs):
            break
    return float((first[pairs[0]] * (second[pairs[1]] @ turn)).sum(1).mean()), turn


def _dictionary(
    first: Array, second: Array, kept: float = 1, random: np.random.Generator | None = None
) -> Array:
    """Of shape (2, pairs): each token of either side with its nearest of the other."""
    there = [np.arange(len(first)), nearest(first, second, first, kept, random)]
    back = [nearest(second, first, second, kept, random), np.arange(len(second))]
    return np.hstack([there, back])


def _nearness(vectors: Array, others: Array) -> Array:
    """The mean cosine to the nearest others."""
    count = min(NEIGHBOURS, len(others))
    parts = (vectors[at : at + CHUNK_ROWS] @ others.T for at in range(0, len(vectors), CHUNK_ROWS))
    return np.concatenate([np.partition(own, -count)[:, -count:].mean(1) for own in parts])
