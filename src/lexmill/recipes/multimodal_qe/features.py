"""QuEst++'s 15 baseline features and a picture's principal components, into an SVR."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
import safetensors.numpy

from lexmill.runtime import storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Facts, Step, read_versioned, step, write_versioned
from lexmill.runtime.tables import Row
from lexmill.tagging.rows import shuffled
from lexmill.tasks.base import Array

FEATURES, FOLDS = 15, 5
MOST_ROWS = 3000
"""An SVR's time grows with the square of its rows, so of more it learns from a sample."""
GRID = {"C": [0.1, 0.3, 1, 3], "gamma": [0.003, 0.01, 0.03, 0.1], "epsilon": [0.1, 0.4]}
_COUNTS, _WEIGHTS = "counts.json", "model.safetensors"
_TOKEN = re.compile(r"\w+|\S")
_SHARES = (0.4, 0.35, 0.25)
"""Of unigrams, bigrams and trigrams in a word's probability."""

Grams = Counter[str]


def count_grams(texts: Iterable[str]) -> Grams:
    """Of one to three words. The empty one counts all words."""
    counts: Grams = Counter()
    for words in (own for text in texts for own in _sentences(text)):
        counts.update(gram for n in (1, 2, 3) for gram in _grams(words, n))
        counts[""] += len(words)
    return counts


@dataclass(frozen=True)
class Corpus:
    source: Grams
    target: Grams

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Corpus":
        return cls(*(count_grams(row[side] for row in rows) for side in ("text", "pair")))

    @cached_property
    def _quartiles(self) -> dict[int, Array]:
        """For each order, the counts that part the source's rarest quarter, and its commonest."""
        orders: dict[int, list[int]] = {1: [], 2: [], 3: []}
        for gram, count in self.source.items():
            orders[gram.count(" ") + 1] += [count] * bool(gram)
        weighed = {n: own or [1] for n, own in orders.items()}
        return {
            n: np.quantile(own, [0.25, 0.75], weights=own, method="inverted_cdf")
            for n, own in weighed.items()
        }

    def features(self, row: Row, without: "Corpus | None" = None) -> list[float]:
        """`without` is the row's own document, if the corpus holds it."""
        own = without or Corpus(Counter(), Counter())
        sources, targets = _sentences(row["text"]), _sentences(row["pair"])
        source, target = ([word for one in side for word in one] for side in (sources, targets))
        found = [len(source), len(target), fmean(map(len, source or [""]))]
        found.append(_log_probability(sources, self.source, own.source))
        found.append(_log_probability(targets, self.target, own.target))
        found.append(len(target) / max(len(set(target)), 1))
        for n, (rare, common) in self._quartiles.items():
            counts = [
                self.source[g] - own.source[g] for one in sources for g in _grams(one, n)
            ] or [0]
            found += [fmean(0 < c <= rare for c in counts), fmean(c > common for c in counts)]
        found.append(fmean([self.source[word] > own.source[word] for word in source] or [0]))
        return found + [sum(not word.isalnum() for word in side) for side in (source, target)]


@step(version=1)
def fit_features(here: Step, rows: Step, unit: float, components: int) -> Facts:
    """A row's features count the training text without the row's own document."""
    units = list(tables.read_rows(rows))
    documents: dict[str, list[Row]] = {}
    for row in units:
        documents.setdefault(row["document"], []).append(row)
    if len(documents) < FOLDS + 2 * components or components > len(units[0]["image"] or ()):
        raise UserError(f"There are too few documents or numbers for components={components}.")
    corpus = Corpus.of(units)
    if len(units) > MOST_ROWS:
        count = max(len(documents) * MOST_ROWS // len(units), FOLDS + 2 * components)
        documents = {name: documents[name] for name in shuffled(documents, 0)[:count]}
        log.info("  the feature model learns from %s of the documents", f"{len(documents):,}")
    units = [row for own in documents.values() for row in own]
    features: list[list[float]] = []
    for own in documents.values():
        without = Corpus.of(own)
        features += [corpus.features(row, without) for row in own]
    labels = np.array([row["label"] / unit for row in units])
    groups = [row["document"] for row in units]
    arrays, chosen = _fit_svr(_inputs(features, units, components), labels, groups, components)
    with storage.write_atomically(here.path(f"model/{_WEIGHTS}")) as stream:
        stream.write(safetensors.numpy.save(arrays))
    write_versioned(
        here.path(f"model/{_COUNTS}"), {"source": corpus.source, "target": corpus.target}
    )
    write_versioned(here.path("model/config.json"), {"model_type": "lexmill-svr", **chosen})
    return {}


def _fit_svr(
    inputs: Array, labels: Array, groups: Sequence[str], components: int
) -> tuple[dict[str, Array], Facts]:
    """Its arrays, and the settings that cross-validation by group chose.

    The scaling and the PCA see only each fold's training rows.
    """
    from sklearn.compose import ColumnTransformer
    from sklearn.decomposition import PCA
    from sklearn.model_selection import GridSearchCV, GroupKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVR

    pca = [("pca", PCA(components, random_state=0), slice(FEATURES, None))] * bool(components)
    columns = ColumnTransformer([("text", "passthrough", slice(FEATURES)), *pca])
    search = GridSearchCV(
        make_pipeline(columns, StandardScaler(), SVR()),
        {f"svr__{name}": values for name, values in GRID.items()},
        scoring="neg_mean_squared_error",
        cv=GroupKFold(FOLDS),
    )
    mean, spread = labels.mean(), labels.std() or 1.0
    search.fit(inputs, (labels - mean) / spread, groups=groups)
    prepare, svr = search.best_estimator_[:-1], search.best_estimator_[-1]
    # All before the SVR is affine, so it is stored as one matrix and one offset.
    offset = prepare.transform(np.zeros((1, inputs.shape[1])))
    arrays = {"matrix": prepare.transform(np.eye(inputs.shape[1])) - offset, "offset": offset}
    arrays |= {"vectors": svr.support_vectors_, "weights": svr.dual_coef_[0] * spread}
    arrays |= {"gamma": np.array([svr.gamma]), "bias": svr.intercept_ * spread + mean}
    return {name: np.ascontiguousarray(own) for name, own in arrays.items()}, search.best_params_


class FeatureModel:
    def __init__(self, model: Model) -> None:
        self._folder = model.location

    @cached_property
    def _stored(self) -> tuple[Corpus, dict[str, Array]]:
        counts = read_versioned(f"{self._folder}/{_COUNTS}")
        arrays = safetensors.numpy.load(storage.read_bytes(f"{self._folder}/{_WEIGHTS}"))
        return Corpus(Counter(counts["source"]), Counter(counts["target"])), arrays

    def __call__(self, rows: Sequence[Row]) -> list[Array]:
        from scipy.spatial.distance import cdist

        corpus, own = self._stored
        inputs = _inputs(
            [corpus.features(row) for row in rows], rows, len(own["matrix"]) > FEATURES
        )
        gaps = cdist(inputs @ own["matrix"] + own["offset"], own["vectors"], "sqeuclidean")
        return list(np.exp(-own["gamma"] * gaps) @ own["weights"] + own["bias"])


def _inputs(features: list[list[float]], rows: Sequence[Row], sees: int) -> Array:
    return np.hstack([features, [row["image"] if sees else [] for row in rows]])


def _sentences(text: str) -> list[list[str]]:
    return [_TOKEN.findall(line.lower()) for line in text.split("\n")]


def _grams(words: list[str], n: int) -> list[str]:
    return [" ".join(words[at : at + n]) for at in range(len(words) - n + 1)]


def _log_probability(sentences: list[list[str]], counts: Grams, own: Grams) -> float:
    """For each word, under a trigram model with fixed interpolation."""
    logs = []
    for words in sentences:
        for end in range(1, len(words) + 1):
            share = 1 / (counts[""] + 2)
            for n, weight in enumerate(_SHARES[:end], 1):
                gram, before = " ".join(words[end - n : end]), " ".join(words[end - n : end - 1])
                share += weight * (counts[gram] - own[gram]) / max(counts[before] - own[before], 1)
            logs.append(math.log(share))
    return fmean(logs or [0])
