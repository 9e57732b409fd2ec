"""Records from CSV, TSV, JSON, JSON Lines and Parquet files, as people really save them.

Column names match in any letter case and spelling of spaces. Values of delimited files stay text.
"""

import csv
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from lexmill.formats.archives import Member, open_members
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile

MAX_RECORD_CHARS = 64 << 20
_SAMPLE_LINES = 5000
_TITLE_LINES = 20
SEPARATORS = "\t,;|"
_decode_object = msgspec.json.Decoder(dict).decode


class NoHeaderError(UserError):
    """A delimited file names none of the columns that were looked for."""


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
        if not re.fullmatch(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
            raise self.error(f"{text!r} is not a number.")
        return float(text.replace(",", ".").replace("\u2212", "-"))


class Numbers:
    """Reads a column's numbers. `1,250` is refused unless earlier ones show a decimal comma.

    If they do, `1.250` is.
    """

    _thousands = ","

    def read(self, record: Record, key: str) -> float:
        text, value = record.text(key), record.number(key)
        if re.fullmatch(rf"\D?[1-9]\d{{0,2}}[{self._thousands}]\d{{3}}", text):
            raise record.error(
                f"{text} may mean {value} or {value * 1000:.0f}. Save the numbers with a decimal "
                "point and no separator of thousands."
            )
        self._thousands = "." if "," in text else self._thousands
        return value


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
    return member.suffix in suffixes or member.stream.peek().startswith(b'{"')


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
        sample = list(itertools.islice(lines, _SAMPLE_LINES))
        start = next((line.strip() for line in sample if line.strip()), "")
        lines = itertools.chain(sample, lines)
        if member.suffix in ("json", "jsonl", "ndjson") or start.startswith('{"'):
            yield from _json(member.place, start, lines)
        elif start:
            yield from _delimited(member.place, sample, lines, header, numbered)


def bounded_lines(text: IO[str], place: str) -> Iterator[str]:
    for number in itertools.count(1):
        if not (line := text.readline(MAX_RECORD_CHARS)):
            return
        if len(line) == MAX_RECORD_CHARS:
            raise UserError(f"{place}, line {number}: a line may hold 64 Mi characters at most.")
        yield line


def filled_lines(member: Member) -> Iterator[tuple[int, str]]:
    """The lines that hold more than spaces, by their numbers and without their ends."""
    with reading.as_text(member.stream, member.place) as text:
        for number, line in enumerate(bounded_lines(text, member.place), 1):
            if line.strip():
                yield number, line.rstrip("\n")


@lru_cache(maxsize=1024)
def _column_keys(names: tuple[str, ...]) -> list[str]:
    """Of names with one key, such as `_id` and `id`, the one spelt like the key gets it."""
    keys: dict[str, None] = {}
    for number, name in enumerate(names):
        key = column_key(name)
        keys[f"{key} {number}" if key in keys or (key != name and key in names) else key] = None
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
    if start == "{" or start.startswith("["):
        yield from _json_document(place, lines)
        return
    for number, line in enumerate(lines, 1):
        if line.strip():
            record = json_record(place, number, line)
            if record.problem and not line.endswith("\n"):
                raise record.error("the file is cut short here.")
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
    place: str, sample: list[str], lines: Iterator[str], header: Collection[str], numbered: int
) -> Iterator[Record]:
    csv.field_size_limit(MAX_RECORD_CHARS)
    skipped, separator, names = _find_header(sample, header)
    earlier = csv.reader(sample[: max(skipped - 1, 0)], delimiter=separator or ",")
    if numbered and any(len(cells) == len(names) > 1 and all(cells) for cells in earlier):
        skipped, names = 0, []  # a row like those above it, whose text is a column's name
    named = _column_keys(tuple(names))
    if not names:
        if not numbered:
            wanted = " or ".join(map(repr, list(header)[:8]))
            raise NoHeaderError(
                f"{place} has no header with a column named {wanted}. "
                f"It starts: {sample[0].strip()[:80]!r}"
            )
        separator = max(SEPARATORS, key=lambda s: _regularity(sample, s, numbered))
    quoting = quoting_of(sample[skipped:], separator)
    reader = csv.reader(
        itertools.islice(lines, skipped, None), delimiter=separator, quoting=quoting, strict=True
    )
    line = skipped + 1
    try:
        for cells in reader:
            # `""` is an empty value in a lone column. Joined files repeat their header.
            is_row = any(map(str.strip, cells)) or (cells == [""] and len(names) == 1)
            if is_row and not (len(names) > 1 and [cell.strip() for cell in cells] == names):
                keys = named or map(str, itertools.count(1))
                too_many = names and any(map(str.strip, cells[len(names) :]))
                problem = "more cells than the header has" if too_many else ""
                yield Record(place, line, dict(zip(keys, cells, strict=False)), problem, names)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{place}, line {line}: the quotes do not pair up ({error}).") from None


def _find_header(sample: list[str], header: Collection[str]) -> tuple[int, str, list[str]]:
    """How many lines end with the header, its separator and its names; no names if none is found.

    A title may be a column's name too, so a line with several cells goes before one with one.
    """
    found = []
    for number, line in enumerate(sample[:_TITLE_LINES], 1):
        for separator in SEPARATORS:
            names = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
            if any(column_key(name) in header for name in names):
                found.append((number, separator, names))
    several = [entry for entry in found if sum(bool(column_key(n)) for n in entry[2]) > 1]
    if found and (not several or several[0][0] > found[0][0] + 3):
        number, separator, names = max(found[:4], key=lambda entry: (-entry[0], len(entry[2])))
        return number, separator, names  # a lone column splits at tabs, so commas stay in its text
    return several[0] if several else (0, "", [])


def _regularity(sample: list[str], separator: str, least: int) -> tuple[int, bool]:
    """How many sample rows have the commonest width, if that is wide enough."""
    widths = [len(cells) for cells in csv.reader(sample[:200], delimiter=separator) if cells]
    usual = max(set(widths), key=widths.count)
    return widths.count(usual) * (usual >= max(least, 2)), separator == "\t"


def quoting_of(sample: Iterable[str], separator: str) -> Any:
    """Tab-separated files come with CSV's quoting, or with quotes as plain characters."""
    if separator != "\t":
        return csv.QUOTE_MINIMAL
    lines = list(sample)
    try:
        rows = sum(1 for _ in csv.reader(lines, delimiter=separator, strict=True))
    except csv.Error as error:
        sample_ends_in_cell = "end of data" in str(error) and len(lines) > _SAMPLE_LINES - 100
        return csv.QUOTE_MINIMAL if sample_ends_in_cell else csv.QUOTE_NONE
    # Two stray quotes far apart would join lines that are each a whole row.
    widths = {len(line.strip().split("\t")) for line in lines if line.strip()}
    is_joined = rows < len(lines) - 1 and len(widths) == 1 and widths != {1}
    return csv.QUOTE_NONE if is_joined else csv.QUOTE_MINIMAL
