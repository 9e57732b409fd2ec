"""Ditto's pairs of records: `COL name VAL value ...`, a tab, another record, a tab, and 0 or 1."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lexmill.formats.archives import Member
from lexmill.formats.records import column_key, filled_lines
from lexmill.runtime.errors import UserError
from lexmill.runtime.shards import stable_hash

_COLUMN = re.compile(r"(?:^| )COL (\S+) VAL(?= |$)")


@dataclass(frozen=True)
class RecordPair:
    left: list[tuple[str, str]]
    right: list[tuple[str, str]]
    is_match: bool

    @property
    def right_id(self) -> str:
        """The files give no ids, so equal records get an equal one."""
        return format(stable_hash(" ".join(value for _, value in self.right)), "016x")


def holds_pairs(start: str) -> bool:
    return bool(_COLUMN.match(start))


def read_pairs(member: Member) -> Iterator[RecordPair]:
    for number, line in filled_lines(member):
        *sides, label = (cell.strip() for cell in line.strip().split("\t"))
        if len(sides) != 2 or label not in ("0", "1") or not all(map(holds_pairs, sides)):
            raise UserError(f"{member.place}, line {number}: expected two records and 0 or 1.")
        yield RecordPair(_record(sides[0]), _record(sides[1]), label == "1")


def _record(text: str) -> list[tuple[str, str]]:
    parts = _COLUMN.split(text)[1:]
    return [(column_key(n), v.strip()) for n, v in zip(parts[::2], parts[1::2], strict=True)]
