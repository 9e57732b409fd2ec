"""A raw paper in, and a record for each sentence that describes an experiment out."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from lexmill.curate.tokens import sentence_slices, spacy_words
from lexmill.formats import examples, records, writing
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.columns import Columns, Layout
from lexmill.inference.applied import Applied
from lexmill.inference.cards import Card
from lexmill.inference.predictor import Predictor
from lexmill.inference.settings import Prediction
from lexmill.inference.trained import TrainedModel
from lexmill.recipes.sofc.corpus import LAYERS
from lexmill.recipes.sofc.detection import chances, detector
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Outcome, Row
from lexmill.tasks.tag import SPANS

PARTS = {"sentences": "sentences", "entities": "entities", "slots": ""}
"""Where each model lies in the model's folder."""
_RECORD = pa.struct(
    {"start": pa.int32(), "end": pa.int32(), "text": pa.string(), "score": pa.float64()}
    | dict.fromkeys(LAYERS, SPANS)
)
# The corpus parts words at these, as in `Ni-YSZ/GDC` and `0.7 V.`
_JOINS = re.compile(r"([-/|]|(?<=^\w)\.$)")


class Extractor(Applied):
    """All places count characters of the paper."""

    results = pa.schema({"experiments": pa.list_(_RECORD)})

    def __init__(self, model: Model, card: Card, settings: Prediction) -> None:
        super().__init__(model, card, settings)
        parts = {
            name: replace(model, location=f"{model.location}/{place}".rstrip("/"))
            for name, place in PARTS.items()
        }
        task = detector(parts["sentences"], self.max_length, card.own["lstm"])
        self._detect = Predictor(task, settings.precision)
        tagging = replace(card, task="tag")
        self._taggers = {layer: TrainedModel(parts[layer], tagging, settings) for layer in LAYERS}

    def results_of(self, rows: list[Row], decoding: Prediction) -> list[Row]:
        every = [
            own | {"paper": n} for n, row in enumerate(rows) for own in sentences_of(row["text"])
        ]
        scored = zip(every, chances(self._detect, every), strict=True)
        chosen: list[Row] = [
            own | {"score": float(p)} for own, p in scored if p > self.card.own["threshold"]
        ]
        for layer, tag in self._taggers.items():
            for own, found in zip(chosen, tag(chosen), strict=True):
                own[layer] = [
                    span | {key: span[key] + own["start"] for key in ("start", "end")}
                    for span in found["spans"]
                ]
        results: list[Row] = [{"experiments": []} for _ in rows]
        for own in chosen:
            results[own["paper"]]["experiments"].append({key: own[key] for key in _RECORD.names})
        return results

    def plan_rows(self, plan: Plan, files: Sequence[InputFile], columns: Columns) -> Step:
        return plan.add("rows", read_papers, files, columns)

    def writers(self) -> Mapping[str, writing.Writer]:
        return {suffix: partial(_write_records, own) for suffix, own in writing.TABLES.items()}


def sentences_of(text: str) -> Iterator[Row]:
    """A line end parts two sentences only after a full stop, or with a blank line."""
    at = 0
    for block in re.split(r"\n\s*\n|(?<=[.!?])\s*\n(?=[A-Z])", text):
        words = [part for word in spacy_words(block) for part in _JOINS.split(word) if part]
        for part in sentence_slices(words):
            start = text.index(words[part.start], at)
            for word in words[part]:
                at = text.index(word, at) + len(word)
            yield {"start": start, "end": at, "text": text[start:at], "words": words[part]}


@step(version=1)
def read_papers(here: Step, files: Sequence[InputFile], columns: Columns) -> Facts:
    """A text file is one paper, and so is a table's row."""
    rows = partial(each_member, partial(_papers, Layout("masked_lm", False, columns)))
    return read_table(here, examples.SCHEMA, rows, [(file,) for file in files])


def _papers(layout: Layout, member: Member) -> Iterator[Outcome]:
    if not examples.is_plain_text(layout, member):
        yield from examples.member_rows(layout, member)
        return
    with reading.as_text(member.stream, member.place) as stream:
        if len(text := stream.read(records.MAX_RECORD_CHARS)) == records.MAX_RECORD_CHARS:
            raise UserError(f"{member.place}: a paper may hold 64 Mi characters at most.")
    yield {"id": member.name, "text": text}


def _write_records(
    write: writing.Writer, stream: IO[bytes], schema: pa.Schema, parts: Iterable[pa.Table]
) -> None:
    """A row for each experiment, with its `paper`."""

    def flat(part: pa.Table) -> pa.Table:
        lists = part["experiments"].combine_chunks()
        papers = part["id"].take(pc.list_parent_indices(lists))
        return pa.Table.from_struct_array(lists.flatten()).add_column(0, "paper", papers)

    write(stream, pa.schema([("paper", pa.string()), *_RECORD]), map(flat, parts))
