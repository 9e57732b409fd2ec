"""The rows of a CSV or TSV file, whose separator, quoting and header are found from its start."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import MAX_CHARS

SEPARATORS = "\t,;|"
MAX_COLUMNS = 200_000
TITLE_LINES = 20
_SAMPLE_LINES, _SAMPLE_CHARS = 5000, 16 << 20
_HEADER_LINES, _HEADER_CHARS = 10, 4 << 20
# Markdown's rule and fence, and the mark that ends a DOS file.
_NO_CONTENT = re.compile(r"\s*+(:?-{3,}:?|```|\x1a)?\s*")


class NoHeaderError(UserError):
    """A delimited file names none of the columns that were looked for."""


@dataclass(frozen=True)
class Header:
    """A file without one has no `names`."""

    separator: str
    names: list[str] = field(default_factory=list)
    start: int = 0
    end: int = 0
    """How many lines come before it, and before the rows."""
    is_spaced: bool = False
    """Whether a space follows the separator, and so may stand before an opening quote."""


def take_sample(lines: Iterator[str]) -> list[str]:
    sample, size = [], 0
    for line in itertools.islice(lines, _SAMPLE_LINES):
        sample.append(line)
        if (size := size + len(line)) > _SAMPLE_CHARS:
            break
    return sample


def find_header(sample: list[str], is_wanted: Callable[[str], bool]) -> Header | None:
    """The first row that has a wanted name.

    A title may be such a name too, so a row with several goes before one just above it with one.
    Under a lone name, though, `Content, at last` is a text.
    """
    if not (found := [own for own in _first_rows(sample) if any(map(is_wanted, own.names))]):
        return None
    # A lone column splits at tabs, so commas stay in its text.
    first = max(found, key=lambda own: (-own.start, len(own.names)))
    for own in (own for own in found if own.start <= first.start + 3):
        is_text = own.is_spaced and sum(map(is_wanted, own.names)) == 1 and len(first.names) == 1
        if _has_several(own.names) and not is_text:
            return own
    return first


def is_like_rows_above(sample: list[str], header: Header) -> bool:
    """Then it may be a row too, whose text happens to be a column's name."""
    above = csv.reader(sample[: header.start], delimiter=header.separator)
    return any(len(cells) == len(header.names) > 1 and all(cells) for cells in above)


def without_header(sample: list[str], least: int) -> Header:
    """With the separator that gives most rows one width, of `least` cells or more."""

    def regularity(separator: str) -> tuple[int, bool]:
        widths = [len(cells) for cells in csv.reader(sample[:200], delimiter=separator) if cells]
        usual = max(set(widths), key=widths.count, default=0)
        return widths.count(usual) * (usual >= max(least, 2)), separator == "\t"

    return Header(max(SEPARATORS, key=regularity))


def quoting_of(sample: Iterable[str], separator: str) -> Any:
    """Tab-separated files come with CSV's quoting, or with quotes as plain characters."""
    if separator != "\t":
        return csv.QUOTE_MINIMAL
    lines = list(sample)
    try:
        rows = sum(1 for _ in csv.reader(lines, delimiter=separator, strict=True))
    except csv.Error as error:
        is_full = len(lines) > 0.98 * _SAMPLE_LINES or sum(map(len, lines)) > 0.98 * _SAMPLE_CHARS
        return csv.QUOTE_MINIMAL if is_full and "end of data" in str(error) else csv.QUOTE_NONE
    # Two stray quotes far apart would join lines that are each a whole row.
    widths = {line.strip().count("\t") for line in lines if line.strip()}
    is_joined = rows < len(lines) - 1 and len(widths) == 1 and widths != {0}
    return csv.QUOTE_NONE if is_joined else csv.QUOTE_MINIMAL


def read_rows(
    place: str, header: Header, sample: list[str], rest: Iterator[str]
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and its cells."""
    _require_narrow(place, header.start + 1, header.names)
    first, size, sample = header.end + 1, 0, sample[header.end :]

    def lines() -> Iterator[str]:
        nonlocal size
        for line in itertools.chain(sample, rest):
            if (size := size + len(line)) > MAX_CHARS:
                raise UserError(
                    f"{place}, line {first}: a row may hold 64 Mi characters at most. "
                    "Look for a quote that is not closed."
                )
            yield line

    reader = csv.reader(
        lines(),
        delimiter=header.separator,
        quoting=quoting_of(sample, header.separator),
        skipinitialspace=header.is_spaced,
        strict=True,
    )
    names = [name.casefold() for name in header.names]
    try:
        for cells in reader:
            _require_narrow(place, first, cells)
            if _is_row(cells, names):
                yield first, cells
            first, size = header.end + reader.line_num + 1, 0
    except csv.Error as error:
        raise UserError(f"{place}, line {first}: the quotes do not pair up ({error}).") from None


def _require_narrow(place: str, line: int, cells: list[str]) -> None:
    if len(cells) > MAX_COLUMNS:
        raise UserError(f"{place}, line {line}: a row may have {MAX_COLUMNS:,} cells at most.")


def _first_rows(sample: list[str]) -> Iterator[Header]:
    """Each that starts on one of the first lines, with each separator. A name may span lines."""
    short = [line if len(line) <= _HEADER_CHARS else "" for line in sample]
    for start, line in enumerate(short[:TITLE_LINES]):
        for separator in SEPARATORS:
            is_spaced = separator != "\t" and f"{separator} " in line
            lines = short[start : start + _HEADER_LINES]
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=is_spaced, strict=True)
            try:
                cells = next(reader)
            except csv.Error:
                continue
            names = [cell.strip() for cell in cells]
            yield Header(separator, names, start, start + reader.line_num, is_spaced)


def _has_several(names: list[str]) -> bool:
    """`Source:,Our survey` is a note above the table."""
    filled = [name for name in names if re.search(r"[^\W_]", name)]
    return len(filled) > 1 and not (filled[0].endswith(":") and not filled[1].endswith(":"))


def _is_row(cells: list[str], names: list[str]) -> bool:
    if len(names) < 2:  # `""` is an empty value in a lone column
        return any(map(str.strip, cells)) or (cells == [""] and bool(names))
    if all(map(_NO_CONTENT.fullmatch, cells)):
        return False
    # Joined files repeat their header.
    return len(cells) != len(names) or any(map(_differs, cells, names))


def _differs(cell: str, name: str) -> bool:
    return cell.strip().casefold() != name
