"""Multiple choice as UnifiedQA does it: a model writes an answer, and the nearest choice wins."""

import string
from collections.abc import Iterator
from statistics import NormalDist, fmean

import pyarrow as pa
from rapidfuzz import fuzz

from lexmill.runtime import shards, tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

_PROMPTS = pa.schema(dict.fromkeys(["id", "text", "label"], pa.string()))


@step(version=1)
def as_prompts(here: Step, rows: Step) -> Facts:
    return shards.map_table(here, _PROMPTS, rows, _prompts)


@step(version=1)
def score_answers(here: Step, rows: Step, results: Step) -> Facts:
    both = zip(tables.read_rows(rows), tables.read_rows(results), strict=True)
    return _accuracy(
        [credit(row, nearness(own["output"] or "", row["choices"])) for row, own in both]
    )


@step(version=1)
def score_longest(here: Step, rows: Step) -> Facts:
    return _accuracy([credit(row, [*map(len, row["choices"])]) for row in tables.read_rows(rows)])


def nearness(written: str, choices: list[str]) -> list[float]:
    """A model that was tuned on instructions may write a letter alone, as `(b)`."""
    written = written.lower().strip()
    letters = [f"({own})" for own in string.ascii_lowercase[: len(choices)]]
    named = written[:3] if written[:1] == "(" else f"({written.rstrip('.)')})"
    if named in letters and written not in map(str.lower, choices):
        return [float(own == named) for own in letters]
    return [fuzz.ratio(written, own.lower()) for own in choices]


def credit(row: Row, scores: list[float] | list[int]) -> float:
    """Equal scores share it."""
    return fmean(
        own == row["answer"]
        for own, score in zip(row["choices"], scores, strict=True)
        if score == max(scores)
    )


def _accuracy(credits: list[float]) -> Facts:
    """With half the width of Wald's 95% interval."""
    share = fmean(credits)
    margin = NormalDist().inv_cdf(0.975) * (share * (1 - share) / len(credits)) ** 0.5
    return {"accuracy": share, "margin": margin}


def _prompts(rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        listed = " ".join(
            f"({a}) {b}" for a, b in zip(string.ascii_lowercase, row["choices"], strict=False)
        )
        yield {
            "id": row["id"],
            "text": f"{row['text']} \\n {listed}".lower(),
            "label": row["answer"].lower(),
        }
