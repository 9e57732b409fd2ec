"""NLI and QA across languages: their rows and their scores."""

import re
from collections.abc import Iterator
from functools import partial
from statistics import fmean

from lexmill.curate.language import two_letter_code
from lexmill.formats.columns import Columns
from lexmill.formats.examples import SCHEMA
from lexmill.metrics.spans import answer_scores
from lexmill.runtime import shards, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

LABELS = ("contradiction", "entailment", "neutral")
LAYOUTS = (
    Columns("premise", "hypothesis", "gold_label"),
    Columns("sentence1", "sentence2"),
    Columns("prem", "hyp"),
    Columns("", "hypo"),
    Columns("1", "2", "3"),
)
CODE = re.compile(r"[A-Za-z]{2,3}([-_]\w+)?")


@step(version=1)
def settle_rows(here: Step, rows: Step, language: str, key: str) -> Facts:
    """A file may hold several languages, as XNLI's do. `key` names the setting."""
    facts = shards.map_table(here, SCHEMA, rows, partial(_settled, language, key))
    if not facts["rows_kept"]:
        raise UserError(f"{key} has no labelled rows in that language.")
    return facts


@step(version=1)
def score_nli(here: Step, rows: Step, results: Step, language: str, source: str) -> Facts:
    both = zip(tables.read_rows(rows), tables.read_rows(results), strict=True)
    accuracy = fmean(row["label"] == found["label"] for row, found in both)
    return {"scores": {"accuracy": accuracy}, "trained_on": source}


@step(version=1)
def score_qa(here: Step, rows: Step, results: Step, language: str, source: str) -> Facts:
    """Also writes the answers by their questions' ids, as SQuAD's and MLQA's scorers take them."""
    answers = [(row["id"], row["answer"] or "") for row in tables.read_rows(results)]
    storage.write_json(here.path(f"files/qa-{language}.json"), dict(answers))
    both = zip(answers, tables.read_rows(rows), strict=True)
    code = two_letter_code(language)
    exact, f1 = zip(*(answer_scores(a, row["answers"], code) for (_, a), row in both), strict=True)
    return {"scores": {"f1": fmean(f1), "exact_match": fmean(exact)}, "trained_on": source}


def _settled(language: str, key: str, rows: Iterator[Row]) -> Iterator[Outcome]:
    for row in rows:
        label = (row["label"] or "").lower().replace("contradictory", "contradiction")
        if not CODE.fullmatch(own := row["language"] or language):
            raise UserError(
                f"{key}, row {row['id']}: {own[:30]!r} is no code of a language, as de."
            )
        if two_letter_code(own) != two_letter_code(language):
            yield Rejected("another language", row["text"])
        elif row["answers"] is not None:
            yield row
        elif label == "-":
            yield Rejected("no agreed label", row["text"])
        elif row["pair"] is None:
            raise UserError(f"{key} has no column of hypotheses. Set data.nli.pair_column.")
        elif label in LABELS:
            yield row | {"label": label}
        else:
            raise UserError(
                f"{key}, row {row['id']}: the label {row['label'][:60]!r} is none of "
                f"{', '.join(LABELS)}. Spell the labels out, or set data.nli.label_column."
            )
