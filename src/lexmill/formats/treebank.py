"""Parsed sentences and their roles: CoNLL-U, Universal Propositions and CoNLL-2009."""

from collections.abc import Iterator
from dataclasses import dataclass

from lexmill.formats import records
from lexmill.formats.archives import Member
from lexmill.runtime.errors import UserError


@dataclass(frozen=True)
class Word:
    form: str
    lemma: str
    pos: str
    """The language's own tag, or else the universal one."""
    universal: str
    features: str
    head: int
    """From 0, and -1 for the root."""
    relation: str
    is_spaced: bool


@dataclass(frozen=True)
class Parsed:
    line: int
    words: list[Word]
    roles: list[tuple[int, int, str]]
    """Each predicate's place, its argument's, and the role."""


def read_treebank(member: Member) -> Iterator[Parsed]:
    rows: dict[int, list[str]] = {}
    last = 0
    for number, line in records.filled_lines(member):
        if rows and number > last + 1:
            yield _parsed(member.place, rows)
            rows = {}
        last, cells = number, line.strip().split("\t" if "\t" in line else None)
        # A line such as 1-2 or 1.1 is no word of its own.
        if not (line.startswith("#") or cells[0].replace("-", ".").partition(".")[2].isdecimal()):
            rows[number] = [cell.strip() or "_" for cell in cells]
    if rows:
        yield _parsed(member.place, rows)


def _parsed(place: str, rows: dict[int, list[str]]) -> Parsed:
    first, table = min(rows), [*rows.values()]
    is_2009 = len(table[0]) >= 14 and not table[0][6].isdecimal()
    head = 8 if is_2009 else 6
    for count, (number, row) in enumerate(rows.items(), 1):
        if len(row) < max(head + 2, len(table[0])) or row[0] != str(count):
            raise UserError(
                f"{place}, line {number}: expected word {count}, in the columns of CoNLL-U or "
                "CoNLL-2009."
            )
        if not row[head].isdecimal() or int(row[head]) > len(rows):
            raise UserError(
                f"{place}, line {number}: the head {row[head][:20]!r} is no word of the sentence."
            )
    words = list(map(_word_2009 if is_2009 else _universal_word, table))
    # The column that marks predicates, and the first of those that hold their roles.
    if is_2009:
        mark, start = 12, 14
    elif any(row[8:9] == ["Y"] for row in table):  # Universal Propositions, but for English
        mark, start = 8, 10
    else:
        mark, start = 10, 11
    predicates = [at for at, row in enumerate(table) if len(row) > mark and row[mark] != "_"]
    if predicates and len(table[0]) - start != len(predicates):
        raise UserError(
            f"{place}, line {first}: there are {len(predicates)} predicates and "
            f"{max(len(table[0]) - start, 0)} columns of roles."
        )
    roles = [
        (predicate, at, role)
        for column, predicate in enumerate(predicates, start)
        for at, row in enumerate(table)
        if (role := row[column]) not in ("_", "V")
    ]
    return Parsed(first, words, roles)


def _word_2009(row: list[str]) -> Word:
    return Word(row[1], row[2], row[4], "", row[6], int(row[8]) - 1, row[10], True)


def _universal_word(row: list[str]) -> Word:
    _, form, lemma, universal, own_tag, features, head, relation = row[:8]
    pos = universal if own_tag == "_" else own_tag
    is_spaced = "SpaceAfter=No" not in "".join(row[9:10])
    return Word(form, lemma, pos, universal, features, int(head) - 1, relation, is_spaced)
