"""Stories from tables with a row for each story or for each sentence, or from files of text."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from lexmill.curate.sentences import split_sentences
from lexmill.formats import cells, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.records import Record, column_key
from lexmill.recipes.narrative.settings import Columns
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

_TEXTS = pa.list_(pa.string())
NUMBERS = pa.map_(pa.string(), pa.float64())
SCHEMA = pa.schema(
    dict.fromkeys(["id", "group", "summary", "text"], pa.string())
    | {"sentences": _TEXTS, "pairs": _TEXTS, "numbers": NUMBERS}
)
_USUAL = {
    "text": ("story", "sent", "sentence", "text"),
    "summary": ("summary", "theme", "topic", "prompt", "title"),
    "group": ("memtype", "group", "condition", "kind", "label"),
    "pair": ("recimgpairid", "recagnpairid", "hitid", "pair", "pair_id"),
}
_NUMBERS = ("logtimesinceevent", "frequency")
_ID = ("hippocorpusassignmentid", "assignmentid", "story_id", "id")
_PLACE = ("sentix", "sentence_index", "sentence_number")


@step(version=1)
def read_stories(here: Step, files: Sequence[InputFile], columns: Columns) -> Facts:
    rows = partial(each_member, partial(_stories, columns))
    return read_table(here, SCHEMA, rows, [(file,) for file in files])


def _stories(columns: Columns, member: Member) -> Iterator[Outcome]:
    names = {
        role: (column_key(given),) if (given := getattr(columns, role)) else usual
        for role, usual in _USUAL.items()
    }
    if not records.holds_records(member) and "\t" not in member.start.partition("\n")[0]:
        yield _whole_file(member)
        return
    parts: dict[str, dict[float, str]] = {}
    firsts: dict[str, Row] = {}
    for record in records.sound_records(member, names["text"]):
        row = _row(columns, names, record)
        if not any(key in records.keys_of(record) for key in _PLACE):
            row["id"] = cells.as_text(record.get(*_ID)) or f"{member.name}:{record.line}"
            yield _story(row, list(split_sentences(row["text"])))
            continue
        story, place = record.text(*_ID), record.number(*_PLACE)
        if place in parts.setdefault(story, {}):
            raise record.error(f"the story {story} has a sentence {place:g} already.")
        parts[story][place] = row["text"]
        firsts.setdefault(story, row | {"id": story})
    for story, own in parts.items():
        yield _story(firsts[story], [own[place] for place in sorted(own) if own[place]])


def _whole_file(member: Member) -> Outcome:
    """Its folder is its group. A single line end within a sentence only wraps the text."""
    lines = dict(records.filled_lines(member))
    text = "\n".join("\n" * (n - 1 not in lines) + line.strip() for n, line in lines.items())
    row = {"id": member.name, "group": member.place.split("/")[-2].casefold(), "summary": ""}
    sentences = split_sentences(re.sub(r"(?<=[\w,;])\n(?!\n)|(?<!\n)\n(?=[a-z])", " ", text))
    return _story(row | {"pairs": [], "numbers": {}}, list(sentences))


def _row(columns: Columns, names: dict[str, Sequence[str]] | Row, record: Record) -> Row:
    present = records.keys_of(record)
    given = [getattr(columns, role) for role in _USUAL]
    for name in filter(None, [*given, *columns.numbers]):
        if column_key(name) not in present:
            raise record.error(f"there is no column {name!r} among {', '.join(present)[:300]}.")
    if not set(names["text"]) & set(present):
        raise UserError(f"{record.file} has no column 'story'. Name it with columns.text.")
    text, summary, group = (
        cells.as_text(record.get(*names[r])) for r in ("text", "summary", "group")
    )
    numbers = [key for key in map(column_key, columns.numbers or _NUMBERS) if _filled(record, key)]
    return {
        "text": text,
        "summary": summary,
        "group": group.casefold() or "stories",
        "pairs": [f"{key} {own}" for key in names["pair"] if (own := _filled(record, key))],
        "numbers": {key: record.number(key) for key in numbers},
    }


def _filled(record: Record, key: str) -> str:
    """R writes NA for a missing value."""
    return "" if (text := cells.as_text(record.get(key))).upper() in ("NA", "NAN") else text


def _story(row: Row, sentences: list[str]) -> Outcome:
    if not any(re.search(r"\w", own) for own in sentences):
        return Rejected("no text", row["id"])
    return row | {"text": " ".join(sentences), "sentences": sentences}
