"""CoNLL files: a token on each line, its tag last, and a blank line between sentences."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from lexmill.formats.archives import Member
from lexmill.formats.records import numbered_lines
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row

DOCUMENT_START = "-DOCSTART-"
MAX_TOKENS = 1_000_000
_HEADER = re.compile(
    r"(\S+\s+){0,2}(token|word|form)s?(\s+\S+)*\s+(\w+_)?(tag|label|ner)s?\s*", re.I
)
# In `# # I-NP` and `# -X- _ O`, the `#` is a token.
_REMARK = re.compile(r"# (?!# |-X- )\s*\S+\s+\S")
_TAGGED = re.compile(r"(\S+\s+){1,4}(O|[BIESLU]-\S+)\s*")
_FIRST = re.compile(r"[01]([.,]0+|E\+00)?")  # also as a spreadsheet spells it, to refuse that


@dataclass(frozen=True)
class Tagged:
    tokens: list[str]
    tags: list[str]
    line: int
    document: int
    """How many `-DOCSTART-` lines come before it."""


def read_conll(
    member: Member, token: int = 0, tag: int = 0, *, tagged: bool = True
) -> Iterator[Tagged]:
    """The sentences of a file. `token` and `tag` may number their columns, from 1.

    By default the token comes first, or after a count, and the tag last; in CoNLL-U it is UPOS.
    """
    width, counted, is_universal = 0, False, member.suffix == "conllu"
    for document, rows in _sentences(member):
        if is_universal:  # a line such as 1-2 or 1.1 is no word of its own
            rows = {n: row[:10] for n, row in rows.items() if row[0].isdecimal()}
        for number, row in rows.items():
            if len(row) < max(1 + tagged, token, tag):
                raise UserError(
                    f"{member.place}, line {number}: expected a token and a tag, "
                    f"got {' '.join(row)[:60]!r}."
                )
            if not width:
                width, counted = (
                    len(row),
                    len(row) > 2 and row[1] != "-X-" and bool(_FIRST.fullmatch(row[0])),
                )
            is_quoted = width > 1 and row[-1][-1] == '"' and not is_universal
            if len(row) != width or (counted and not row[0].isdigit()) or is_quoted:
                raise UserError(
                    f"{member.place}, line {number}: expected {width} plain columns, like the "
                    f"first token's, and got {row}."
                )
        columns = (token or 1 + counted, tag or (min(4, width) if is_universal else width))
        tokens, tags = ([row[column - 1] for row in rows.values()] for column in columns)
        if rows:
            yield Tagged(tokens, tags, min(rows), document)


def has_tags(member: Member) -> bool:
    """Whether its first lines are words with BIO tags."""
    lines = [line for line in member.start.splitlines()[:20] if line.strip()]
    return bool(lines) and all(map(_TAGGED.fullmatch, lines))


def write_conll(stream: IO[bytes], rows: Iterable[Row]) -> None:
    for row in rows:
        pairs = zip(row["words"] or (), row["tags"] or (), strict=True)
        stream.write("".join([*(f"{word}\t{tag}\n" for word, tag in pairs), "\n"]).encode())


def _sentences(member: Member) -> Iterator[tuple[int, dict[int, list[str]]]]:
    """Each sentence's document, and the cells of its lines by their numbers."""
    document, rows = 0, dict[int, list[str]]()
    for number, line in itertools.chain(numbered_lines(member), [(0, "")]):
        if not line.strip() or line.startswith(DOCUMENT_START):
            if rows:
                yield document, rows
            document, rows = document + line.startswith(DOCUMENT_START), {}
        elif len(rows) == MAX_TOKENS:
            raise UserError(
                f"{member.place}, line {number}: a sentence may have {MAX_TOKENS:,} tokens at "
                "most. Put a blank line after each."
            )
        elif not (_REMARK.match(line) or (number == 1 and _HEADER.fullmatch(line))):
            rows[number] = _cells(line)


def _cells(line: str) -> list[str]:
    token, mark, rest = line.partition(" -X- ")
    if mark and "\t" not in line:  # Label Studio's, whose tokens may hold spaces
        return [token.strip() or token, "-X-", *rest.split()]
    # Tags may hold spaces, so tabs go first.
    return [cell.strip() for cell in line.strip().split("\t" if "\t" in line.strip() else None)]
