"""CoNLL files: a token on each line, its tag last, and a blank line between sentences."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from lexmill.formats.archives import Member
from lexmill.formats.records import bounded_lines
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError

_FIRST = re.compile(r"[01]([.,]0+|E\+00)?")  # also as a spreadsheet spells it, to refuse that


@dataclass(frozen=True)
class Tagged:
    tokens: list[str]
    tags: list[str]


def read_conll(member: Member) -> Iterator[Tagged]:
    """The sentences of a file. A first column that counts the tokens is passed over."""
    with reading.as_text(member.stream, member.place) as text:
        lines = enumerate(bounded_lines(text, member.place), 1)
        layout = None
        for filled, block in itertools.groupby(lines, key=lambda line: bool(line[1].strip())):
            rows = {
                n: _cells(member, n, line) for n, line in block if filled and not _is_remark(line)
            }
            for number, row in rows.items():
                width, counted = layout = layout or (
                    len(row),
                    len(row) > 2 and bool(_FIRST.fullmatch(row[0])),
                )
                if len(row) != width or (counted and not row[0].isdigit()) or row[-1][-1] == '"':
                    raise UserError(
                        f"{member.place}, line {number}: expected {width} plain columns, like the "
                        f"first token's, and got {row}."
                    )
            if rows:
                yield Tagged(
                    [row[counted] for row in rows.values()], [row[-1] for row in rows.values()]
                )


def _is_remark(line: str) -> bool:
    return line.startswith("-DOCSTART-") or (line.startswith("# ") and len(line.split()) > 2)


def _cells(member: Member, number: int, line: str) -> list[str]:
    # Tags may hold spaces, so tabs go first.
    cells = [cell.strip() for cell in line.strip().split("\t" if "\t" in line.strip() else None)]
    if len(cells) < 2:
        raise UserError(
            f"{member.place}, line {number}: expected a token and a tag, got {line.strip()[:60]!r}."
        )
    return cells
