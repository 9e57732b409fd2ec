"""Learns from the source alone which pairs of words change sides (Tromble and Eisner 2009)."""

import itertools
import re
import unicodedata
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numba
import numpy as np
import safetensors.numpy
import scipy.sparse
from sklearn.svm import LinearSVC

from lexmill.recipes.xlpe import btg, links
from lexmill.recipes.xlpe.settings import Reordering
from lexmill.runtime import storage, tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array

FILE, BUCKETS = "reorderer.safetensors", 1 << 20
LONGEST, MOST_PAIRS = 100, 1_000_000
"""Of a sentence to learn from, in words; and of the pairs of words in all of them."""
WORD = re.compile(r"\w+|\S")
_SHORT, _BETWEEN = 3, 4
_DISTANCES = np.array([2, 3, 4, 6, 10, 16])
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def features(words: Sequence[str]) -> Array:
    """Of shape (pairs, features), with the pairs as `np.triu_indices` lists them."""
    size, (i, j) = len(words), _pairs(len(words))
    edge = (0, 0, False)
    word, kind, is_short = np.array([edge, *map(_described, words), edge], np.uint64).T
    a, b = i + 1, j + 1  # their places after the padding
    far = np.searchsorted(_DISTANCES, j - i, "right")
    left = np.searchsorted(_DISTANCES, size - j, "right")
    # Short words are mostly those of grammar, which bound the phrases.
    shorts = np.append(np.flatnonzero(is_short), size + 1)
    after = [
        shorts[np.minimum(np.searchsorted(shorts, a, "right") + n, len(shorts) - 1)]
        for n in range(_BETWEEN)
    ]
    between = [np.where(own < b, word[own], 0) for own in after]
    past, last = (shorts[np.searchsorted(shorts, b, "right") - n] for n in (0, 1))
    parts = [
        [far],
        [left, far],
        [word[a]],
        [word[b]],
        [word[a], far],
        [word[b], far],
        [word[a], word[b]],
        [kind[a], kind[b], far],
        [word[a], kind[b]],
        [kind[a], word[b]],
        [word[b], left],
        # With their neighbours
        [word[a - 1], word[a]],
        [word[a], word[a + 1]],
        [word[b - 1], word[b]],
        [word[b], word[b + 1]],
        [word[a + 1], far],
        [word[b + 1], far],
        [word[b - 1], far],
        [word[a - 1], kind[a]],
        [word[a + 1], word[b + 1]],
        [kind[a], kind[a + 1], kind[b - 1], kind[b]],
        [i == 0, word[a]],
        # With the short words between them and after them
        *([own] for own in between),
        [between[0], between[1]],
        [between[0], word[past]],
        [between[0], word[b]],
        [between[0], left],
        [np.where(last > a, word[last], 0), word[past]],
    ]
    values = np.array([own for part in parts for own in part], np.uint64)
    buckets: Array = _buckets(values, np.array([len(part) for part in parts]))
    return buckets


@numba.njit(cache=True)
def _buckets(values: Array, sizes: Array) -> Array:
    """Hashes each feature's number with its `sizes[number]` rows of `values`."""
    buckets, first = np.empty((values.shape[1], len(sizes)), np.int32), 0
    for number, size in enumerate(sizes):
        for pair in range(values.shape[1]):
            mixed = np.uint64(number)
            for value in values[first : first + size, pair]:
                mixed = (mixed * _MIXER ^ value) * _MIXER
            buckets[pair, number] = (mixed >> np.uint64(40)) % np.uint64(BUCKETS)
        first += size
    return buckets


@lru_cache(maxsize=LONGEST)
def _pairs(size: int) -> tuple[Array, ...]:
    return np.triu_indices(size, 1)


def learn(sentences: Sequence[tuple[Sequence[str], links.Links]], cost: float) -> Array:
    """A weight for each bucket. The labels are the oracle's, so a tree can have them all."""
    rows, labels, count = [], [], 0
    for words, linked in (own for own in sentences if len(own[0]) <= LONGEST):
        wanted = btg.wanted_swaps(btg.target_places(linked, len(words)))
        places, (i, j) = btg.best_places(wanted), _pairs(len(words))
        rows.append(features(words)[said := wanted[i, j] != 0])
        labels.append((places[i] > places[j])[said])
        if (count := count + said.sum()) > MOST_PAIRS:
            break
    if len({bool(one) for own in labels for one in np.unique(own)}) < 2:
        return np.full(BUCKETS, 1.0 if any(own.any() for own in labels) else -1.0, np.float32)
    table = np.concatenate(rows)
    starts = np.arange(0, table.size + 1, table.shape[1], dtype=np.int32)
    matrix = scipy.sparse.csr_matrix(
        (np.ones(table.size), table.ravel(), starts), (len(table), BUCKETS)
    )
    machine = LinearSVC(C=cost, fit_intercept=False, dual=True, tol=0.1, random_state=0)
    return machine.fit(matrix, np.concatenate(labels)).coef_[0].astype(np.float32)  # type: ignore[no-any-return]


def reorder(weights: Array, words: Sequence[str]) -> Array:
    """Each word's new place."""
    gains = np.zeros((len(words), len(words)))
    if len(words) > 1:
        gains[_pairs(len(words))] = weights[features(words)].sum(1).clip(-1, 1)
    return btg.best_places(gains)


def weights_in(folder: str) -> Array:
    return safetensors.numpy.load(storage.read_bytes(f"{folder}/{FILE}"))["weights"]


@step(version=1)
def train_reorderer(here: Step, rows: Step, how: Reordering) -> Facts:
    pairs = _training_pairs(rows, how.pairs)
    sentences = [(source, own) for (source, _), own in zip(pairs, links.align(pairs), strict=True)]
    with storage.write_atomically(here.path(f"files/{FILE}")) as stream:
        stream.write(safetensors.numpy.save({"weights": learn(sentences, how.cost)}))
    return {"pairs": len(pairs)}


@step(version=1)
def check_against_gold(here: Step, gold: Step, train: Sequence[Step], how: Reordering) -> Facts:
    """`train` is the training text and its reorderer, or nothing.

    The aligner sees the gold pairs but not their links. No reorderer sees a pair it is scored on.
    """
    rows = list(tables.read_rows(gold))
    pairs: list[links.Pair] = [(row["source"], row["target"]) for row in rows]
    aligned = links.align(pairs + (_training_pairs(train[0], how.pairs) if train else []))
    found = {"diagonal": [*map(links.diagonal, pairs)], "aligner": aligned[: len(rows)]}
    targets = [btg.target_places(row["sure"], len(row["source"])) for row in rows]
    true = [(row["source"], row["sure"]) for row in rows]
    folds = [
        learn([own for n, own in enumerate(true) if n % how.folds != fold], how.cost)
        for fold in range(how.folds)
    ]
    orders = {
        "unchanged": [np.arange(len(own)) for own in targets],
        "cross-validated": [reorder(folds[n % how.folds], r["source"]) for n, r in enumerate(rows)],
        "oracle": [btg.best_places(btg.wanted_swaps(own)) for own in targets],
    }
    if train:
        weights = weights_in(train[1].path("files"))
        orders["trained"] = [reorder(weights, row["source"]) for row in rows]
    taus = {name: np.array([*map(btg.kendall, own, targets)]) for name, own in orders.items()}
    return {
        "links": {name: links.link_scores(own, rows) for name, own in found.items()},
        "tau": {
            name: float(np.nanmean(own)) for name, own in taus.items() if np.isfinite(own).any()
        },
        "samples": [
            _shown(*own)
            for own in tables.spread([*zip(rows, orders["cross-validated"], strict=True)], 6)
        ],
    }


def _shown(row: Row, places: Array) -> list[str]:
    moved = [row["source"][n] for n in np.argsort(places)]
    return [" ".join(own) for own in (row["source"], moved, row["target"])]


def _training_pairs(rows: Step, count: int) -> list[links.Pair]:
    """Evenly spaced."""
    every = -(-tables.count_rows(rows) // count)
    taken = itertools.islice(tables.read_rows(rows, ["text", "label"]), 0, None, every)
    pairs = ((WORD.findall(row["text"]), WORD.findall(row["label"])) for row in taken)
    return [own for own in pairs if all(0 < len(side) <= LONGEST for side in own)] or [([""], [""])]


@lru_cache(maxsize=1 << 17)
def _described(word: str) -> tuple[int, int, bool]:
    """Its hash, that of its script and ending, and whether it is short."""
    script = unicodedata.name(word[-1:] or " ", "").partition(" ")[0]
    is_ideographic = script in ("CJK", "KATAKANA", "DIGIT")
    kind = script if is_ideographic else f"{word[:1].isupper()} {word[-2:].lower()}"
    is_short = len(word) <= _SHORT and not is_ideographic
    return zlib.crc32(word.lower().encode()), zlib.crc32(kind.encode()), is_short
