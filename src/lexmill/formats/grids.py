"""A delimited table whose columns may have any names, as rows of cells."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lexmill.formats import records
from lexmill.formats.archives import Member
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError

_SAMPLE_LINES, _TITLE_LINES = 5000, 20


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
    """The header is the first row with two names, or in a table of one column the first row."""
    if member.suffix in ("json", "jsonl", "ndjson", "parquet"):
        raise UserError(f"{member.place}: save the table as CSV or TSV.")
    csv.field_size_limit(records.MAX_RECORD_CHARS)
    with reading.as_text(member.stream, member.place) as text:
        lines = records.bounded_lines(text, member.place)
        sample = list(itertools.islice(lines, _SAMPLE_LINES))
        if not "".join(sample).strip():
            raise UserError(f"{member.place} is empty.")
        separator = max(records.SEPARATORS, key=lambda own: _evenness(sample, own))
        quoting = records.quoting_of(sample, separator)
        dialect: dict[str, Any] = {"delimiter": separator, "quoting": quoting} | (
            {"quotechar": None} if quoting == csv.QUOTE_NONE else {}
        )
        reader = csv.reader(itertools.chain(sample, lines), strict=True, **dialect)
        try:
            first = list(itertools.islice(reader, _TITLE_LINES))
            filled = [sum(bool(cell.strip()) for cell in row) for row in first]
            at = next(n for n, count in enumerate(filled) if count >= min(max(filled), 2))
            yield Grid(first[:at], first[at], itertools.chain(first[at + 1 :], reader), dialect)
        except csv.Error as error:
            raise UserError(
                f"{member.place}, line {reader.line_num}: the quotes do not pair up ({error})."
            ) from None


def _evenness(sample: list[str], separator: str) -> tuple[int, int]:
    """How many rows have the commonest width above 1, and that width. Half must be so wide."""
    widths = [len(row) for row in csv.reader(sample[:200], delimiter=separator) if row]
    wide = Counter(own for own in widths if own > 1)
    if 2 * wide.total() < len(widths):
        return 0, separator == "\t"  # a lone column splits at tabs, so commas stay in its text
    return max((count, width) for width, count in wide.items())
