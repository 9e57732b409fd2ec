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
    line: int


def read_conll(
    member: Member, token: int = 0, tag: int = 0, *, tagged: bool = True
) -> Iterator[Tagged]:
    """The sentences of a file. `token` and `tag` may number their columns, from 1.

    By default the token comes first, or after a count, and the tag last; in CoNLL-U it is UPOS.
    """
    width, counted, is_universal = 0, False, member.suffix == "conllu"
    for rows in _sentences(member):
        if is_universal:  # a line such as 1-2 or 1.1 is no word of its own
            rows = {n: row[:10] for n, row in rows.items() if row[0].isdecimal()}
        for number, row in rows.items():
            if len(row) < max(1 + tagged, token, tag):
                raise UserError(
                    f"{member.place}, line {number}: expected a token and a tag, "
                    f"got {' '.join(row)[:60]!r}."
                )
            if not width:
                width, counted = len(row), len(row) > 2 and bool(_FIRST.fullmatch(row[0]))
            is_quoted = width > 1 and row[-1][-1] == '"' and not is_universal
            if len(row) != width or (counted and not row[0].isdigit()) or is_quoted:
                raise UserError(
                    f"{member.place}, line {number}: expected {width} plain columns, like the "
                    f"first token's, and got {row}."
                )
        columns = (token or 1 + counted, tag or (min(4, width) if is_universal else width))
        tokens, tags = ([row[column - 1] for row in rows.values()] for column in columns)
        if rows:
            yield Tagged(tokens, tags, min(rows))


def _sentences(member: Member) -> Iterator[dict[int, list[str]]]:
    """The cells of each sentence's lines, by their numbers."""
    with reading.as_text(member.stream, member.place) as text:
        lines = enumerate(bounded_lines(text, member.place), 1)
        for filled, block in itertools.groupby(lines, key=lambda line: bool(line[1].strip())):
            if filled and (rows := {n: _cells(line) for n, line in block if not _is_remark(line)}):
                yield rows


def _is_remark(line: str) -> bool:
    """`# # I-NP` is the token `#` with its part of speech."""
    return line.startswith("-DOCSTART-") or bool(re.match(r"# (?!# )\s*\S+\s+\S", line))


def _cells(line: str) -> list[str]:
    # Tags may hold spaces, so tabs go first.
    return [cell.strip() for cell in line.strip().split("\t" if "\t" in line.strip() else None)]
