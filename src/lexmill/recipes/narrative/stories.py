"""Stories from tables with a row for each story or for each sentence, or from files of text."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa

from lexmill.curate.sentences import split_sentences
from lexmill.formats import cells, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.labels import label_key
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
    if not _is_table(columns, member):
        yield _whole_file(member)
        return
    parts: dict[str, dict[float, str]] = {}
    firsts: dict[str, Row] = {}
    numbers: dict[str, records.Numbers] = defaultdict(records.Numbers)
    for record in _records(columns, member):
        row = _row(columns, record)
        row["numbers"] = _numbers(columns, numbers, record)
        if not _is_sentence(record):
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


def _is_table(columns: Columns, member: Member) -> bool:
    names = {*_ID, *(name for role in _USUAL for name in _names(columns, role))}
    has_tab = "\t" in member.start.partition("\n")[0]
    return records.holds_records(member) or has_tab or records.has_header(member, names)


def _records(columns: Columns, member: Member) -> Iterator[Record]:
    try:
        yield from records.sound_records(member, _names(columns, "text"))
    except records.NoHeaderError as error:
        raise UserError(f"{error}\nName the stories' column with columns.text.") from None


def _names(columns: Columns, role: str) -> tuple[str, ...]:
    return (column_key(given),) if (given := getattr(columns, role)) else _USUAL[role]


def _is_sentence(record: Record) -> bool:
    return not set(_PLACE).isdisjoint(records.keys_of(record))


def _whole_file(member: Member) -> Outcome:
    """Its folder is its group. A single line end within a sentence only wraps the text."""
    lines = dict(records.filled_lines(member))
    text = "\n".join("\n" * (n - 1 not in lines) + line.strip() for n, line in lines.items())
    row = {"id": member.name, "group": member.place.split("/")[-2].casefold(), "summary": ""}
    sentences = split_sentences(re.sub(r"(?<=[\w,;])\n(?!\n)|(?<!\n)\n(?=[a-z])", " ", text))
    return _story(row | {"pairs": [], "numbers": {}}, list(sentences))


def _row(columns: Columns, record: Record) -> Row:
    present = records.keys_of(record)
    for name in filter(None, [*(getattr(columns, role) for role in _USUAL), *columns.numbers]):
        if column_key(name) not in present:
            raise record.error(f"there is no column {name!r} among {', '.join(present)[:300]}.")
    text, summary, group, pair = (
        [key for key in _names(columns, role) if key in present] for role in _USUAL
    )
    if not text:
        raise UserError(f"{record.file} has no column 'story'. Name it with columns.text.")
    if _is_sentence(record):  # beside a sentence, `story` is the whole text or its number
        text.sort(key=lambda key: key == "story")
    # A role has one column, so an empty cell takes nothing from another.
    return {
        "text": cells.as_text(record.get(text[0])),
        "summary": cells.as_text(record.get(*summary[:1])),
        "group": label_key(cells.as_text(record.get(*group[:1]))).casefold() or "stories",
        "pairs": [f"{key} {label_key(own)}" for key in pair if (own := _filled(record, key))],
    }


def _numbers(
    columns: Columns, readers: Mapping[str, records.Numbers], record: Record
) -> dict[str, float]:
    keys = map(column_key, columns.numbers or _NUMBERS)
    try:
        return {key: readers[key].read(record, key) for key in keys if _filled(record, key)}
    except UserError as error:
        tested = " and ".join(columns.numbers or _NUMBERS)
        raise UserError(
            f"{error}\nColumns named {tested} are read as numbers. Mend the cell, or rename its "
            "column."
        ) from None


def _filled(record: Record, key: str) -> str:
    """R writes NA for a missing value."""
    return "" if (text := cells.as_text(record.get(key))).upper() in ("NA", "NAN") else text


def _story(row: Row, sentences: list[str]) -> Outcome:
    if not any(re.search(r"\w", own) for own in sentences):
        return Rejected("no text", row["id"])
    return row | {"text": " ".join(sentences), "sentences": sentences}
