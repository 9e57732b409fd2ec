"""Documents from any input: the kind of each file is told from its content and extension."""

import itertools
import re
from collections.abc import Iterator

from lexmill.corpora import reddit, warc
from lexmill.formats.archives import Member, open_members
from lexmill.formats.records import Record, bounded_lines, column_key, holds_records, member_records
from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.storage import InputFile
from lexmill.runtime.tables import Outcome, Rejected

TEXT_COLUMNS = ("text", "sents", "sentence", "sent", "argument", "premise", "body", "content")
DOCUMENT_CHARS = 20_000


def read_documents(file: InputFile, text_column: str = "") -> Iterator[Outcome]:
    """Rows of `id`, `url` and `text`, and `score` where the source has a search score.

    `text_column` names a table's column, or numbers it from 1 for tables without a header.
    """
    with open_members(file) as members:
        for member in members:
            if warc.is_warc(member):
                yield from warc.read_warc(member)
            elif holds_records(member):
                yield from _from_records(member, column_key(text_column))
            else:
                yield from _from_text(member)


def _from_records(member: Member, column: str) -> Iterator[Outcome]:
    names = (column, *TEXT_COLUMNS) if column else TEXT_COLUMNS
    numbered = int(column) if column.isdigit() else 0
    try:
        for number, record in enumerate(member_records(member, names[bool(numbered) :], numbered)):
            if number == 0 and not record.problem and not {*names, "selftext"} & {*record.fields}:
                raise record.error(f"there is no column of text among {list(record.fields)}.")
            yield _document(record, names, f"{member.name}:{record.line}")
    except UserError as error:
        if "column" not in str(error):
            raise
        remedy = "Set data.text_column to the column's name, or to its number from 1."
        raise UserError(f"{error}\n{remedy}") from None


def _document(record: Record, names: tuple[str, ...], place: str) -> Outcome:
    if record.problem:
        return Rejected(record.problem, place)
    if reddit.is_post(record.fields):
        return reddit.read_post(record.fields, place)
    value = next((record.fields[name] for name in names if name in record.fields), None)
    text = "\n".join(map(str, value)) if isinstance(value, list) else str(value or "")
    if not text.strip():
        return Rejected("no text", place)
    url = record.get("url")
    row = {"id": place, "url": url and str(url), "text": text.strip()}
    if "sents" in record.fields and record.get("score") is not None:
        return row | {"score": record.number("score")}
    return row


def _from_text(member: Member) -> Iterator[Outcome]:
    """A text file is one document. A long one is cut, at a blank line if one comes in time."""
    lines: list[str] = []
    size, first = 0, 1

    def document() -> Outcome:
        text = "\n\n".join(map(_unwrapped, re.split(r"\n\s*\n", "".join(lines).strip())))
        place = f"{member.name}:{first}"
        return {"id": place, "url": None, "text": text} if text else Rejected("no text", place)

    with storage.as_text(member.stream, member.place) as text:
        for number, line in enumerate(bounded_lines(text, member.place), 1):
            if "\0" in line:
                raise UserError(f"{member.place} is no text, table, WARC file or Reddit dump.")
            if size > DOCUMENT_CHARS * (5 if line.strip() else 1):
                yield document()
                lines, size, first = [], 0, number
            lines.append(line)
            size += len(line)
    yield document()


def _unwrapped(paragraph: str) -> str:
    """Joins lines that an editor wrapped: each was too full to take the next one's first word."""
    lines = [line.strip() for line in paragraph.split("\n")]
    width = max(map(len, lines))
    pairs = itertools.pairwise(lines)
    full = all(len(line) + len(after.partition(" ")[0]) + 4 > width for line, after in pairs)
    ends = all(re.search(r"[.!?]\W?$", line) for line in lines[:-1])
    return (" " if full and not ends and 40 <= width <= 120 else "\n").join(lines)
