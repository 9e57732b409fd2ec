"""The look-up baseline, and scores apart for the headers that training has seen."""

from collections.abc import Iterator, Mapping
from functools import partial
from statistics import fmean

import pyarrow as pa

from lexmill.metrics.translation import translation_scores
from lexmill.runtime import shards, tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tagging.lookup import commonest


@step(version=1)
def look_up(here: Step, train: Step, rows: Step) -> Facts:
    """A header's commonest training translation, or else the header."""
    usual = commonest((row["text"], row["label"], 1) for row in tables.read_rows(train))
    return shards.map_table(
        here, pa.schema({"output": pa.string()}), rows, partial(_looked_up, usual)
    )


@step(version=1)
def score_parts(here: Step, train: Step, rows: Step, results: Step, language: str) -> Facts:
    seen = {row["text"] for row in tables.read_rows(train, ["text"])}
    both = zip(tables.read_rows(rows), tables.read_rows(results), strict=True)
    every = [(own["output"] or "", row["label"], row["text"] in seen) for row, own in both]
    parts = {"all": every} | {
        name: [own for own in every if own[2] == (name == "seen")] for name in ("seen", "unseen")
    }
    scores = {}
    for name, part in parts.items():
        if part:
            found, gold, _ = zip(*part, strict=True)
            exact = fmean(a == b for a, b in zip(found, gold, strict=True))
            scores[name] = {
                "rows": len(part),
                "bleu": translation_scores(found, gold, language)[0]["bleu"],
                "exact": exact,
            }
    return {"parts": scores}


def _looked_up(usual: Mapping[str, str], rows: Iterator[Row]) -> Iterator[Row]:
    return ({"output": usual.get(row["text"], row["text"])} for row in rows)
