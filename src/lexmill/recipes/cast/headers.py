"""Headers with their context: the table's other headers, and some of their own cells."""

import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from lexmill.formats import records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.grids import read_grid
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

SCHEMA = pa.schema(dict.fromkeys(["id", "table", "text", "pair", "label"], pa.string()))
"""`pair` is the `Context` as JSON."""
SEEN_ROWS, MOST_SIBLINGS, CELL_CHARS = 1000, 64, 200
_TABLE = ("table_name", "table")


class Context(msgspec.Struct):
    headers: list[str] = []
    values: list[str] = []

    @classmethod
    def of(cls, pair: str | None) -> "Context":
        """From JSON, or from other headers with `|` between them."""
        try:
            return msgspec.json.decode(pair or "{}", type=cls)
        except msgspec.DecodeError:
            return cls([own.strip() for own in str(pair).split("|") if own.strip()])


@step(version=1)
def read_headers(
    here: Step,
    files: Sequence[InputFile],
    cells: Sequence[InputFile],
    languages: tuple[str, str],
    values: int,
) -> Facts:
    """A table's siblings are the headers that the files list for it."""
    listed: dict[str, list[Row]] = defaultdict(list)
    for row in each_member(partial(_listed, languages), files):
        listed[row["table"]].append(row)
    if not listed:
        raise UserError(f"There are no headers in {files[0]}.")
    names = {_key(name): name for name in listed}
    columns = dict(each_member(partial(_columns, names, values), cells))
    rows, with_values = [], 0
    for name, siblings in listed.items():
        texts = [own["text"] for own in siblings]
        for at, row in enumerate(siblings):
            drawn = columns.get(name, {}).get(_key(row["text"]), [])
            rows.append(row | {"pair": context(texts, at, drawn)})
            with_values += bool(drawn)
    facts = tables.write_table(here, SCHEMA, rows)
    return facts | {"with_values": with_values, "with_files": len(columns)}


@step(version=1)
def take_tables(here: Step, rows: Step, tenths: Sequence[int]) -> Facts:
    """Those whose names' CRC32 ends in one of these digits."""
    return shards.map_table(here, SCHEMA, rows, partial(_in_tenths, tenths))


def context(headers: Sequence[str], at: int, values: list[str]) -> str:
    """The nearest headers come first, since the end may be cut."""
    near = range(max(at - MOST_SIBLINGS, 0), min(at + MOST_SIBLINGS, len(headers)))
    others = [headers[n] for n in sorted(near, key=lambda n: abs(n - at))[1:] if headers[n].strip()]
    return msgspec.json.encode(Context(others, values)).decode()


def drawn_values(header: Sequence[str], rows: Iterator[list[str]], count: int) -> list[list[str]]:
    """For each column, distinct cells from its first rows. The same table gives the same."""
    first, found = list(itertools.islice(rows, SEEN_ROWS)), []
    for at, name in enumerate(header):
        cells = [*dict.fromkeys(own for row in first if (own := "".join(row[at : at + 1]).strip()))]
        order = np.random.default_rng(shards.stable_hash(name)).permutation(len(cells))
        found.append([cells[n][:CELL_CHARS] for n in order[:count]])
    return found


def _listed(languages: tuple[str, str], member: Member) -> Iterator[Row]:
    source, target = map(records.column_key, languages)
    for record in records.sound_records(member, _TABLE):
        row = {"id": f"{member.name}:{record.line}", "table": record.text(*_TABLE)}
        # A header may well be `N/A`, so nothing is taken for missing.
        yield row | {
            "text": record.text(source, "header", "source"),
            "label": record.text(target, "translation", "target"),
        }


def _columns(
    names: dict[str, str], count: int, member: Member
) -> Iterator[tuple[str, dict[str, list[str]]]]:
    """If the end of its path is a table's name, with or without its extension."""
    parts = member.place.split("/")
    ends = ["/".join(parts[n:]) for n in range(len(parts))]
    keys = (_key(own) for end in ends for own in (end, re.sub(r"\.[^/]*$", "", end)))
    if name := next((names[key] for key in keys if key in names), None):
        with read_grid(member) as grid:
            values = drawn_values(grid.header, grid.rows, count)
            yield name, dict(zip(map(_key, grid.header[::-1]), values[::-1], strict=True))


def _key(name: str) -> str:
    return " ".join(name.replace("\\n", " ").replace("\\", "/").casefold().split())


def _in_tenths(tenths: Sequence[int], rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if zlib.crc32(row["table"].encode()) % 10 in tenths)
