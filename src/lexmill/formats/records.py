"""Records from CSV, TSV, JSON, JSON Lines and Parquet files, as people really save them.

Column names match in any letter case and spelling of spaces. Values of delimited files stay text.
"""

import csv
import itertools
import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from lexmill.formats import cells, delimited
from lexmill.formats.archives import Member, open_members
from lexmill.formats.delimited import NoHeaderError as NoHeaderError
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile

MAX_RECORD_CHARS = reading.MAX_CHARS
_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d*)?|[.,]\d+)([eE](\+?\d{1,2}|-\d{1,3}))?")
_THOUSANDS = re.compile(r"\D?[1-9]\d{0,2}([.,])\d{3}")
_TABLE_START = re.compile(rb'(\xef\xbb\xbf)?(\[?\{"|"?sep=[\t,;|])')
_ID_KEYS = ("id", "document")
_decode_object = msgspec.json.Decoder(dict).decode


@dataclass(frozen=True)
class Record:
    """One row. `problem` says why it could not be read, if so."""

    file: str
    line: int
    fields: dict[str, Any]
    problem: str = ""
    names: Sequence[str] = ()
    """The keys of `fields`, as the file spells them."""
    unit: str = "line"

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.file}, {self.unit} {self.line}: {cause}")

    def get(self, *names: str) -> Any:
        """The value of the first of these columns that the record fills."""
        values = (self.fields.get(name) for name in names)
        return next((value for value in values if value not in (None, "")), None)

    def text(self, *names: str) -> str:
        """Like `get`, for a column that must be filled."""
        if (value := self.get(*names)) is None or not str(value).strip():
            raise self.error(f"there is no value for {' or '.join(map(repr, names))}.")
        return str(value).strip()

    def number(self, *names: str) -> float:
        text = self.text(*names)
        plain = text.replace(",", ".").replace("\u2212", "-")
        if not _NUMBER.fullmatch(text) or math.isinf(value := float(plain)):
            raise self.error(f"{text[:60]!r} is not a number.")
        return value


class Numbers:
    """Reads a column's numbers. `1,250` is refused unless earlier ones show a decimal comma.

    If any do, `1.250` is.
    """

    _has_commas = False
    _pointed: tuple[Record, str] | None = None

    def read(self, record: Record, key: str) -> float:
        text, value = record.text(key), record.number(key)
        mark = match[1] if (match := _THOUSANDS.fullmatch(text)) else ""
        if mark == "," and not self._has_commas:
            raise _ambiguous(record, key)
        if mark == ".":
            self._pointed = record, key
        self._has_commas |= "," in text
        if self._has_commas and self._pointed:
            raise _ambiguous(*self._pointed)
        return value

    def count(self, record: Record, *keys: str) -> float:
        """From the first of these columns that is filled, or 1. A `count` is seldom a fraction."""
        if not (key := next((key for key in keys if record.get(key) is not None), "")):
            return 1
        given = record.fields[key]
        if key == "count" and isinstance(given, str) and _THOUSANDS.fullmatch(given.strip()):
            raise _ambiguous(record, key)
        if (count := self.read(record, key)) < 0:
            raise record.error(f"the count {count:g} is below 0.")
        return count


def _ambiguous(record: Record, key: str) -> UserError:
    value = record.number(key)
    return record.error(
        f"{record.text(key)} may mean {value} or {value * 1000:.0f}. Save the numbers with a "
        "decimal point and no separator of thousands."
    )


def keys_of(record: Record) -> list[str]:
    """Those of its file's header too, which a short row lacks."""
    return _column_keys(tuple(record.names)) if record.names else list(record.fields)


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """`Is Argument?` and `is_argument` are the same column."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def read_records(file: InputFile, header: Collection[str]) -> Iterator[Record]:
    """Every record of a file or archive. One that cannot be read is an error."""
    with open_members(file) as members:
        for member in members:
            yield from sound_records(member, header)


def sound_records(member: Member, header: Collection[str], numbered: int = 0) -> Iterator[Record]:
    for record in member_records(member, header, numbered):
        if record.problem:
            raise record.error(f"{record.problem}. Mend or remove the line.")
        yield record


def holds_records(member: Member) -> bool:
    """Whether a file is a table or JSON, and not running text."""
    suffixes = ("csv", "tsv", "tab", "json", "jsonl", "ndjson", "parquet")
    return member.suffix in suffixes or bool(_TABLE_START.match(member.stream.peek()))


def has_header(member: Member, names: Collection[str], *, one_is_enough: bool = True) -> bool:
    """Whether a line near the start has two of these names, or one of them and a tab.

    Spreadsheets save tables as `.txt` too. In running text, a space follows a comma.
    """
    for line in member.start.split("\n")[: delimited.TITLE_LINES]:
        named = {column_key(part) for part in re.split(r"\t|[,;|](?! )", line)}.intersection(names)
        if len(named) > 1:
            return True
        if "\t" in line.strip():  # what follows is rows, since no title has two cells
            return bool(named) and one_is_enough
    return False


def member_records(member: Member, header: Collection[str], numbered: int = 0) -> Iterator[Record]:
    """The records of one file.

    In a delimited file, the header is the first line that has one of the columns in `header`.
    Without such a line, `numbered` may ask for a column by its number from 1.
    """
    if member.suffix == "parquet":
        yield from _parquet(member)
        return
    with reading.as_text(member.stream, member.place) as text:
        lines = bounded_lines(text, member.place)
        sample = delimited.take_sample(lines)
        start = next((line.strip() for line in sample if line.strip()), "")
        if member.suffix in ("json", "jsonl", "ndjson") or start.startswith(('{"', '[{"')):
            yield from _json(member.place, start, itertools.chain(sample, lines))
        elif start:
            yield from _delimited(member.place, sample, lines, header, numbered)


def bounded_lines(text: IO[str], place: str) -> Iterator[str]:
    """Joined files have a byte-order mark where each began."""
    for number in itertools.count(1):
        if not (line := text.readline(MAX_RECORD_CHARS)):
            return
        if len(line) == MAX_RECORD_CHARS:
            raise UserError(f"{place}, line {number}: a line may hold 64 Mi characters at most.")
        yield line.removeprefix("\ufeff")


def numbered_lines(member: Member) -> Iterator[tuple[int, str]]:
    """By their numbers and without their ends."""
    with reading.as_text(member.stream, member.place) as text:
        for number, line in enumerate(bounded_lines(text, member.place), 1):
            yield number, line.rstrip("\n")


def filled_lines(member: Member) -> Iterator[tuple[int, str]]:
    """The `numbered_lines` that hold more than spaces."""
    return (numbered for numbered in numbered_lines(member) if numbered[1].strip())


def whole_text(member: Member) -> str:
    with reading.as_text(member.stream, member.place) as text:
        return reading.read_whole(text, member.place)


@lru_cache(maxsize=1024)
def _column_keys(names: tuple[str, ...]) -> list[str]:
    """Of names with one key, such as `_id` and `id`, the one spelt like the key gets it."""
    keys, spelt = dict[str, None](), set(names)
    for number, name in enumerate(names):
        key = column_key(name)
        keys[f"{key} {number}" if key in keys or (key != name and key in spelt) else key] = None
    return list(keys)


def _record(place: str, line: int, fields: dict[str, Any]) -> Record:
    names = tuple(fields)
    return Record(
        place, line, dict(zip(_column_keys(names), fields.values(), strict=True)), "", names
    )


def open_parquet(member: Member) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(member.stream)
    except (pa.ArrowInvalid, OSError) as error:
        raise reading.damaged(member.place, error) from None


def parquet_batches(member: Member, rows: int) -> Iterator[pa.RecordBatch]:
    try:
        yield from open_parquet(member).iter_batches(rows)
    except (pa.ArrowInvalid, OSError) as error:
        raise reading.damaged(member.place, str(error).strip()) from None


def json_record(place: str, number: int, line: str | bytes) -> Record:
    try:
        return _record(place, number, _decode_object(line))
    except (ValueError, RecursionError):
        pass
    try:  # Python's own JSON has NaN, and halves of surrogate pairs
        mended = json.dumps(json.loads(line, parse_constant=lambda _: None), ensure_ascii=False)
        return _record(place, number, _decode_object(mended.encode(errors="replace")))
    except (ValueError, RecursionError):
        return Record(place, number, {}, "not a JSON object")


def _parquet(member: Member) -> Iterator[Record]:
    rows = (row for batch in parquet_batches(member, 1024) for row in batch.to_pylist())
    for number, row in enumerate(rows, 1):
        yield _record(member.place, number, row)


def _json(place: str, start: str, lines: Iterator[str]) -> Iterator[Record]:
    goes_on = start.endswith(("{", "[", ",")) and not start.endswith("},")
    if goes_on or start.startswith("["):
        yield from _json_document(place, lines)
        return
    for number, line in enumerate(lines, 1):
        if line.strip():
            record = json_record(place, number, line)
            if record.problem and not line.endswith("\n"):
                raise record.error("the file is cut short here, or this is not a JSON object.")
            yield record


def _json_document(place: str, lines: Iterator[str]) -> Iterator[Record]:
    parts, size = [], 0
    for line in lines:
        parts.append(line)
        if (size := size + len(line)) > MAX_RECORD_CHARS:
            raise UserError(f"{place} is one JSON value of over 64 Mi characters. Use JSON Lines.")
    try:
        value = msgspec.json.decode("".join(parts), type=list[dict[str, Any]] | dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{place} is not a JSON object or a list of them: {error}.") from None
    for number, fields in enumerate(value if isinstance(value, list) else [value], 1):
        yield _record(place, number, fields)


def _delimited(
    place: str, sample: list[str], rest: Iterator[str], wanted: Collection[str], numbered: int
) -> Iterator[Record]:
    csv.field_size_limit(MAX_RECORD_CHARS)
    header = delimited.find_header(sample, lambda name: column_key(name) in wanted)
    if numbered and (not header or delimited.is_like_rows_above(sample, header)):
        header = delimited.without_header(sample, numbered)
    if not header:
        raise NoHeaderError(
            f"{place} has no header with a column named {' or '.join(map(repr, [*wanted][:8]))}. "
            f"It starts: {' / '.join([*filter(None, map(str.strip, sample))][:2])[:160]!r}"
        )
    names = header.names
    keys = _column_keys(tuple(names))
    ids = [key for key in _ID_KEYS if key in keys]
    for line, row in delimited.read_rows(place, header, sample, rest):
        fields = dict(zip(keys or map(str, itertools.count(1)), row, strict=False))
        for key in filter(fields.__contains__, ids):
            fields[key] = cells.unguarded(fields[key])
        too_many = names and any(map(str.strip, row[len(names) :]))
        yield Record(
            place, line, fields, "more cells than the header has" if too_many else "", names
        )
