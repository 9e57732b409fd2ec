"""NLI and QA across languages: their rows, code-switching, and scores."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import pyarrow as pa
import torch

from lexmill.curate.language import two_letter_code
from lexmill.formats.columns import Columns
from lexmill.formats.examples import SCHEMA
from lexmill.metrics.spans import answer_scores
from lexmill.runtime import shards, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row
from lexmill.tasks.base import Batch, Losses, Network, TrainableTask
from lexmill.tasks.batching import size_of

LABELS = ("contradiction", "entailment", "neutral")
LAYOUTS = (
    Columns("premise", "hypothesis", "gold_label"),
    Columns("sentence1", "sentence2"),
    Columns("prem", "hyp"),
    Columns("", "hypo"),
    Columns("1", "2", "3"),
)
CODE = re.compile(r"[A-Za-z]{2,3}([-_]\w+)?")
_SWITCHED = pa.schema({"text": pa.string(), "parts": pa.list_(pa.struct(SCHEMA))})


@step(version=1)
def settle_rows(here: Step, rows: Step, language: str, key: str) -> Facts:
    """A file may hold several languages, as XNLI's do. `key` names the setting."""
    facts = shards.map_table(here, SCHEMA, rows, partial(_settled, language, key))
    if not facts["rows_kept"]:
        raise UserError(f"{key} has no labelled rows in that language.")
    return facts


@step(version=1)
def switch_codes(here: Step, rows: Step, english: Step, key: str) -> Facts:
    """A text keeps its own label or answer, and takes the pair of the other language."""

    def switched() -> Iterator[Row]:
        for own, original in _matched(rows, english, key):
            parts = [own | {"pair": original["pair"]}, original | {"pair": own["pair"]}]
            yield {"text": own["text"], "parts": parts}

    return tables.write_table(here, _SWITCHED, switched())


@dataclass(frozen=True, kw_only=True)
class Switched(TrainableTask):
    """Trains as `plain` does. All windows of a row's `parts` are one example, and share a batch."""

    plain: TrainableTask

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({"parts": pa.list_(pa.struct(self.plain.schema)), "size": pa.int32()})

    def build(self, dtype: torch.dtype) -> Network:
        return replace(self.plain, model=self.model).build(dtype)

    def refusal(self, row: Row) -> str:
        return next(filter(None, map(self.plain.refusal, row["parts"])), "")

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        examples = self.plain.encode([part for row in rows for part in row["parts"]])
        for index, run in itertools.groupby(examples, lambda example: example["row"] // 2):
            parts = list(run)
            yield {"row": index, "parts": parts, "size": sum(map(size_of, parts))}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        return self.plain.collate(network, [part for one in examples for part in one["parts"]])

    def loss(self, network: Network, batch: Batch) -> Losses:
        return self.plain.loss(network, batch)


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


def _matched(rows: Step, english: Step, key: str) -> Iterator[tuple[Row, Row]]:
    """Questions match by their ids. Rows of NLI have none, and match by their order."""
    originals = list(tables.read_rows(english))
    by_id = {row["id"]: row for row in originals if row["answers"] is not None}
    if not by_id and tables.count_rows(rows) != len(originals):
        raise UserError(
            f"{key} has {tables.count_rows(rows):,} rows, and its English original has "
            f"{len(originals):,}. Code-switching needs the same rows in the same order."
        )
    for number, row in enumerate(tables.read_rows(rows)):
        original = by_id.get(row["id"]) if by_id else originals[number]
        if original is None or original["label"] != row["label"]:
            raise UserError(
                f"{key}, row {row['id']}: the English original has no such id, or another label. "
                "Code-switching needs the same rows in both; or set switch=no."
            )
        yield row, original
