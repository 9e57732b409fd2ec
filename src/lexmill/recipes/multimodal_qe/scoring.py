"""Each system's scores for held-out rows, and how well they follow the gold ones."""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean

import pyarrow as pa

from lexmill.metrics.labels import correlations, errors
from lexmill.recipes.multimodal_qe.documents import shares_of
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

SIMPLE = ("mean", "length", "ridge")


@step(version=1)
def require_apart(here: Step, train: Step, other: Step, side: str, sees: bool) -> Facts:
    """Two files may number their rows alike, but with pictures an id is one document."""
    ours, theirs = (
        {(row["id"], "" if sees else row["text"]) for row in tables.read_rows(own)}
        for own in (train, other)
    )
    if shared := ours & theirs:
        raise UserError(
            f"data.train and data.{side} share {len(shared):,} documents, such as {min(shared)[0]}."
        )
    return {}


@step(version=1)
def simple_baselines(here: Step, train: Step, rows: Step) -> Facts:
    """The training mean, a line through the log of the length, and ridge regression on TF-IDF."""
    from sklearn.dummy import DummyRegressor
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LinearRegression, Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    learnt, asked = (list(tables.read_rows(own, ["pair", "label"])) for own in (train, rows))
    lengths = FunctionTransformer(lambda texts: [[math.log1p(len(own.split()))] for own in texts])
    ridge = make_pipeline(TfidfVectorizer(token_pattern=r"\w+|\S"), Ridge())
    found = {}
    for name, model in zip(
        SIMPLE, (DummyRegressor(), make_pipeline(lengths, LinearRegression()), ridge), strict=True
    ):
        model.fit([row["pair"] for row in learnt], [row["label"] for row in learnt])
        found[name] = model.predict([row["pair"] for row in asked])
    scores = pa.table(found)
    return tables.write_table(here, scores.schema, [scores])


def column(table: Step, name: str) -> list[float]:
    return [row[name] for row in tables.read_rows(table, [name])]


def measures(gold: Sequence[float], found: Sequence[float]) -> dict[str, float]:
    related = correlations(gold, found)
    return ({"pearson": related["pearson"]} if related else {}) | errors(gold, found)


def by_document(units: Sequence[Row], scores: Sequence[float]) -> list[float]:
    """From sentences' scores, by their shares of the words."""
    runs = itertools.groupby(zip(units, scores, strict=True), lambda own: own[0]["document"])
    parts = ([(row["pair"], score) for row, score in run] for _, run in runs)
    return [fmean([s for _, s in own], shares_of([text for text, _ in own])) for own in parts]
