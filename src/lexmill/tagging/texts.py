"""A tagger at work on users' text, raw or tokenised, of any length."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from lexmill.curate.tokens import is_tokenised, spacy_words
from lexmill.formats import examples
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.columns import Columns, Layout
from lexmill.formats.conll import DOCUMENT_START, write_conll
from lexmill.formats.writing import Writer
from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.predictor import Predictor
from lexmill.inference.settings import Prediction
from lexmill.inference.trained import task_of
from lexmill.metrics.spans import as_bio
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row
from lexmill.tagging.rows import SCHEMA, passages
from lexmill.tasks.tag import Tag, with_spans

Lines = Iterable[tuple[int, str]]
JUDGED_LINES = 2000


class TextTagger(Applied):
    """Reads a row in passages of the card's `passage_words`, and joins their tags."""

    results = Tag.results

    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        super().__init__(model, card, settings, "tokenised")
        self._task = self.task()
        self._predict = Predictor(self._task, settings.precision)

    def task(self) -> Any:
        """It predicts an array with a row for each word, of which its `tags` makes tags."""
        return task_of(self.model, self.card, self.max_length)

    @staticmethod
    def paragraphs(lines: Lines) -> Iterator[tuple[int, str] | Rejected]:
        """Of a raw text's numbered lines."""
        return (line for line in lines if line[1].strip())

    def prepared(self, row: Row) -> Row:
        if isinstance(text := row.get("text"), str) and not row.get("words"):
            is_split = _is_split(self.settings.tokenised, text)
            row = row | {"words": text.split() if is_split else spacy_words(text)}
        return super().prepared(row)

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        most = self.card.own["passage_words"]
        cut = [[{"words": r["words"][part]} for part in passages(r["words"], most)] for r in rows]
        outputs = iter(self._predict([passage for own in cut for passage in own]))
        joined = (np.concatenate([next(outputs) for _ in own]) for own in cut)
        tags = (as_bio(self._task.tags(own)) for own in joined)
        return list(map(with_spans, rows, tags))

    def plan_rows(self, plan: Plan, files: Sequence[InputFile], columns: Columns) -> Step:
        return plan.add("rows", read_texts, files, columns, self.settings.tokenised, type(self))

    def writers(self) -> Mapping[str, Writer]:
        return {"conll": _write_conll}


@step(version=1)
def read_texts(
    here: Step, files: Sequence[InputFile], columns: Columns, tokenised: str, kind: type[TextTagger]
) -> Facts:
    """Rows of `text` and `words`. A file's tags, if it has any, are not read."""
    rows = partial(each_member, partial(_rows, Layout("tag", False, columns), tokenised, kind))
    return read_table(here, SCHEMA, rows, [(file,) for file in files])


def _rows(
    layout: Layout, tokenised: str, kind: type[TextTagger], member: Member
) -> Iterator[Outcome]:
    is_plain = examples.is_plain_text(layout, member)
    read = (row for row in examples.member_rows(layout, member) if isinstance(row, dict))
    first = list(itertools.islice(read, JUDGED_LINES))
    is_split = _is_split(tokenised, "\n".join(row["text"] or "" for row in first))
    split, rows = str.split if is_split else spacy_words, itertools.chain(first, read)
    if not is_plain:
        for row in rows:
            yield row | {"words": row.get("words") or split(row["text"] or "")}
        return
    lines = ((n, row["text"].removeprefix(DOCUMENT_START)) for n, row in enumerate(rows, 1))
    for one in (TextTagger if is_split else kind).paragraphs(lines):
        if isinstance(one, Rejected):
            yield one
        else:
            yield {"id": f"{member.name}:{one[0]}", "text": one[1].strip(), "words": split(one[1])}


def _is_split(tokenised: str, text: str) -> bool:
    return is_tokenised(text) if tokenised == "auto" else tokenised == "yes"


def _write_conll(stream: IO[bytes], schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    write_conll(
        stream, (row for part in parts for row in part.select(["words", "tags"]).to_pylist())
    )
