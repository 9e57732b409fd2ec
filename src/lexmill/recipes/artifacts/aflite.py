"""AFLite (Sakaguchi et al. 2020): takes out the pairs that linear models get right when held out.

A round's logistic regressions are solved as one problem, so that their arithmetic is two large
matrix products in each iteration.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.optimize
import scipy.sparse
from threadpoolctl import threadpool_limits

from lexmill.formats.writing import write_rows
from lexmill.recipes.artifacts.classifier import VIEWS
from lexmill.recipes.artifacts.settings import Filtering
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array
from lexmill.tasks.plain import Vectors, vectors_of

TRAIN_SHARE, CUT_SHARE = 0.4, 500 / 14_049
CHUNK_ROWS = 1024
_PARTS = pa.schema(dict.fromkeys(["split", "id", *VIEWS], pa.string()))


@step(version=1, uses_model=True)
def partition(
    here: Step, linked: Mapping[str, Step], source: Vectors, how: Filtering, seed: int
) -> Facts:
    """For each pair of all splits, whether it is easy or difficult in each view."""

    def rows(*columns: str) -> Iterator[Row]:
        return (
            r | {"split": s} for s, own in linked.items() for r in tables.read_rows(own, columns)
        )

    tokens = {
        t for row in rows("premise", "hypothesis") for t in row["premise"] + row["hypothesis"]
    }
    vectors = vectors_of(sorted(tokens | {part for t in tokens for part in t.split("_")}), source)
    if not vectors:
        raise UserError("No word of the pairs has a vector. Name others, or set aflite.run=no.")
    for token in tokens - vectors.keys():  # a concept without a vector is the mean of its words
        if parts := [vectors[part] for part in token.split("_") if part in vectors]:
            vectors[token] = np.mean(parts, 0)
    labels = np.unique([row["label"] for row in rows("label")], return_inverse=True)[1]
    easy, rounds = {}, {}
    for view, columns in zip(VIEWS, (["hypothesis"], ["premise", "hypothesis"]), strict=True):
        texts = ([t for column in columns for t in row[column]] for row in rows(*columns))
        easy[view], rounds[view] = aflite(mean_vectors(texts, vectors), labels, how, seed)

    def parted() -> Iterator[Row]:
        for number, row in enumerate(rows("id")):
            yield row | {view: "easy" if own[number] else "difficult" for view, own in easy.items()}

    write_rows(here.path("files/partitions.csv"), _PARTS, parted())
    return tables.write_table(here, _PARTS, parted()) | {"rounds": rounds}


def mean_vectors(texts: Iterator[list[str]], vectors: Mapping[str, Array]) -> Array:
    """Centred, and of mean length 1, so that the penalty means the same for any vectors."""
    known = {word: number for number, word in enumerate(vectors)}
    ids = [np.array([known[word] for word in text if word in known], np.int32) for text in texts]
    sizes = np.array(list(map(len, ids)))
    shares = np.repeat(1 / np.maximum(sizes, 1), sizes).astype(np.float32)
    bags = scipy.sparse.csr_array(
        (shares, np.concatenate(ids), np.r_[0, sizes.cumsum()]), (len(ids), len(known))
    )
    means: Array = bags @ np.stack([*vectors.values()])
    means -= means.mean(0)
    means /= np.linalg.norm(means, axis=1).mean() or 1
    return means


def aflite(
    features: Array, labels: Array, how: Filtering, seed: int
) -> tuple[Array, list[tuple[int, float]]]:
    """Which rows are easy; and for each round, the rows left and the accuracy on those held out."""
    size = how.train_size or max(round(TRAIN_SHARE * len(labels)), 1)
    cut = how.cut or max(round(CUT_SHARE * len(labels)), 1)
    random, easy, rounds = np.random.default_rng(seed), np.zeros(len(labels), bool), []
    while len(left := np.flatnonzero(~easy)) > size:
        trains = random.permuted(np.tile(np.arange(len(left)) < size, (how.models, 1)), axis=1)
        right = (predictions(features[left], labels[left], trains) == labels[left]) & ~trains
        tries = (~trains).sum(0)
        scores = np.where(tries, right.sum(0) / np.maximum(tries, 1), -1)
        ranked = np.lexsort([random.random(len(left)), -scores])[:cut]  # chance parts equal scores
        easy[left[taken := ranked[scores[ranked] >= how.threshold]]] = True
        rounds.append((len(left), float(right.sum() / tries.sum())))
        if len(taken) < cut:
            break
    return easy, rounds


# NumPy and SciPy each bring a BLAS, whose idle threads spin against the other's.
@threadpool_limits.wrap(1, "blas")  # type: ignore[untyped-decorator]
def predictions(features: Array, labels: Array, trains: Array) -> Array:
    """For each mask in `trains`, those of a multinomial regression on its rows, with C = 1."""
    classes, labels = np.unique(labels, return_inverse=True)
    inputs = np.c_[features, np.ones(len(features), np.float32)]
    penalty = np.diag(np.r_[np.ones(features.shape[1]), 0])  # none on the intercept
    # In these coordinates all the losses are nearly round, and a few iterations solve them.
    values, axes = np.linalg.eigh(trains.mean() / len(classes) * (inputs.T @ inputs) + penalty)
    change = axes / np.sqrt(values)
    inputs, ridge = (
        inputs @ change.astype(np.float32),
        (change.T @ penalty @ change).astype(np.float32),
    )
    wanted = (labels == np.arange(len(classes))[:, None, None]).astype(np.float32)
    chunks = [slice(at, at + CHUNK_ROWS) for at in range(0, len(inputs), CHUNK_ROWS)]

    def logits(weights: Array, rows: slice) -> Any:
        """Of shape (classes, models, rows)."""
        return (weights @ inputs[rows].T).reshape(len(classes), len(trains), -1)

    def loss(flat: Array) -> tuple[float, Array]:
        weights = flat.astype(np.float32).reshape(-1, inputs.shape[1])
        slope = weights @ ridge
        total = (slope * weights).sum(dtype=float) / 2
        for rows in chunks:
            own, counted = logits(weights, rows), trains[:, rows]
            own -= own.max(0)
            sums = (shares := np.exp(own)).sum(0)
            total += ((np.log(sums) - (own * wanted[..., rows]).sum(0)) * counted).sum(dtype=float)
            errors = (shares / sums - wanted[..., rows]) * counted
            slope += errors.reshape(len(weights), -1) @ inputs[rows]
        return total, slope.ravel().astype(float)

    start = np.zeros(len(classes) * len(trains) * inputs.shape[1])
    options = {"ftol": 1e-6, "maxcor": 5, "maxiter": 100}
    best = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    weights = best.astype(np.float32).reshape(-1, inputs.shape[1])
    return classes[np.hstack([logits(weights, rows).argmax(0) for rows in chunks])]  # type: ignore[no-any-return]
