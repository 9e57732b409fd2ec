"""A delimited table whose columns may have any names, as rows of cells."""

import csv
import itertools
import statistics
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lexmill.formats import delimited, records
from lexmill.formats.archives import Member
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError

_SEEN_ROWS = 200


@dataclass(frozen=True)
class Grid:
    above: list[list[str]]
    """Such as a title."""
    header: list[str]
    rows: Iterator[list[str]]
    dialect: dict[str, Any]
    """What makes `csv` write it as it was."""


@contextmanager
def read_grid(member: Member) -> Iterator[Grid]:
    if member.suffix in ("json", "jsonl", "ndjson", "parquet"):
        raise UserError(f"{member.place}: save the table as CSV or TSV.")
    csv.field_size_limit(records.MAX_RECORD_CHARS)
    with reading.as_text(member.stream, member.place) as text:
        lines = records.bounded_lines(text, member.place)
        sample = delimited.take_sample(lines)
        if not "".join(sample).strip():
            raise UserError(f"{member.place} is empty.")
        separator = max(delimited.SEPARATORS, key=lambda own: _evenness(sample, own))
        quoting = delimited.quoting_of(sample, separator)
        dialect: dict[str, Any] = {"delimiter": separator, "quoting": quoting}
        if quoting == csv.QUOTE_NONE:
            dialect["quotechar"] = None
        reader = csv.reader(itertools.chain(sample, lines), strict=True, **dialect)
        try:
            first = list(itertools.islice(reader, _SEEN_ROWS))
            at = _header_at(first)
            yield Grid(first[:at], first[at], itertools.chain(first[at + 1 :], reader), dialect)
        except csv.Error as error:
            raise UserError(
                f"{member.place}, line {reader.line_num}: the quotes do not pair up ({error})."
            ) from None


def _header_at(rows: list[list[str]]) -> int:
    """In doubt it is the earlier row, since a row of data must not be taken for the header."""
    ends = [max(at for at, own in enumerate(row, 1) if own.strip()) for row in rows if _names(row)]
    width = statistics.median_high(ends or [0])
    return next((at for at, row in enumerate(rows) if not _is_above(row, width)), 0)


def _is_above(row: list[str], width: int) -> bool:
    """Whether it is empty, a title, or a note such as `Exported:,today`."""
    names = _names(row)
    if len(names) < 2:  # a header has a gap above pandas' index
        return not (names and _names(row[width - 1 :]))
    return 2 * len(names) <= width and (2 * len(row) <= width or names[0].endswith(":"))


def _names(row: list[str]) -> list[str]:
    return [name for cell in row if (name := cell.strip())]


def _evenness(sample: list[str], separator: str) -> tuple[int, int]:
    """How many rows have the commonest width above 1, and that width. Half must be so wide."""
    widths = [len(row) for row in csv.reader(sample[:_SEEN_ROWS], delimiter=separator) if row]
    wide = Counter(own for own in widths if own > 1)
    if 2 * wide.total() < len(widths):
        return 0, separator == "\t"  # a lone column splits at tabs, so commas stay in its text
    return max((count, width) for width, count in wide.items())
