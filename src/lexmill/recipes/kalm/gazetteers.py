"""Lists of names by type: reading them, harming them, and matching them in text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa

from lexmill.curate.tokens import spacy_words
from lexmill.formats import records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.totals import without_total
from lexmill.runtime import shards, storage, tables
from lexmill.runtime.compression import plain_name
from lexmill.runtime.errors import UserError
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row
from lexmill.tagging import lookup
from lexmill.tagging.rows import is_drawn

SCHEMA = pa.schema(
    {"id": pa.string(), "type": pa.string(), "words": pa.list_(pa.string()), "count": pa.float64()}
)
_LISTED = "listed name"  # no column has this key
_COUNTED = re.compile(r"(.*\D)[;,](\d+)")


def find_lists(patterns: Sequence[str]) -> dict[str, list[InputFile]]:
    """By type. Each of several paths is one, or each entry of a single folder or glob."""
    lists: dict[str, list[InputFile]] = {}
    for pattern in patterns:
        root = re.split(r"[*?\[]", storage.absolute(pattern) + "/")[0].rpartition("/")[0]
        root = root.rpartition("/")[0] if len(patterns) > 1 else root
        for file in find_inputs([pattern]):
            if re.search(r"\.(zip|tar|tgz)$", plain_name(file.name), re.IGNORECASE):
                raise UserError(f"{file}: unpack it, so that each list's name gives its type.")
            inner = file.uri.removeprefix(root).strip("/") or file.name
            name = records.column_key(re.split(r"[/.]", inner)[0]).upper()
            if not file.uri.rpartition("/")[2].upper().startswith(("README", "LICENSE")):
                lists.setdefault(name, []).append(file)
    return dict(sorted(lists.items()))


@step(version=1)
def read_lists(
    here: Step, lists: Mapping[str, Sequence[InputFile]], columns: Sequence[str]
) -> Facts:
    keys = [records.column_key(name) for name in columns]

    def rows() -> Iterator[Row]:
        for kind, files in lists.items():
            if not (entries := list(each_member(partial(_entries, keys), files))):
                raise UserError(f"There are no names of the type {kind} in {files[0]}.")
            for name, count in entries:
                words = name.split() if name.replace(" ", "").isalpha() else spacy_words(name)
                yield {"id": f"{kind} {name}", "type": kind, "words": words, "count": count}

    return tables.write_table(here, SCHEMA, rows())


@step(version=1)
def harm(
    here: Step, entries: Step, types: Sequence[str], kind: str, share: float, seed: int
) -> Facts:
    """A larger share harms all that a smaller one does."""

    def outcomes() -> Iterator[Outcome]:
        for row in tables.read_rows(entries):
            others = [own for own in types if own != row["type"]]
            if not is_drawn(row, share, seed):
                yield row
            elif kind == "remove":
                yield Rejected("removed", row["id"])
            else:
                yield row | {"type": others[shards.stable_hash(row["id"]) % len(others)]}

    return tables.write_table(here, SCHEMA, outcomes())


@step(version=1)
def match_lists(here: Step, entries: Step, rows: Step) -> Facts:
    """The longest name wins, with its commonest type. Letter case counts."""
    counted = ((tuple(r["words"]), r["type"], r["count"]) for r in tables.read_rows(entries))
    return lookup.tag_names(here, lookup.commonest(counted), rows)


def _entries(columns: Sequence[str], member: Member) -> Iterator[tuple[str, float]]:
    """A list that is all in one letter case says nothing by it, so its names get capitals."""
    entries = list(without_total(_spelt(columns, member)))
    whole = "".join(name for name, _ in entries)
    is_flat = whole in (whole.lower(), whole.upper())
    return ((name.title() if is_flat else name, count) for name, count in entries)


def _spelt(columns: Sequence[str], member: Member) -> Iterator[tuple[str, float]]:
    numbers = records.Numbers()
    for record in _table(columns, member) if _is_table(columns, member) else _lines(member):
        if name := " ".join(str(record.get(*columns, _LISTED) or "").split()):
            yield name, numbers.count(record, "count")


def _is_table(columns: Sequence[str], member: Member) -> bool:
    first = records.column_key(re.split(r"[\t,;\n]", member.start)[0])
    has_header = first in columns or records.has_header(member, [*columns, "id", "count"])
    return has_header or (records.holds_records(member) and member.suffix != "tsv")


def _table(columns: Sequence[str], member: Member) -> Iterator[records.Record]:
    try:
        for record in records.sound_records(member, columns):
            if set(columns).isdisjoint(records.keys_of(record)):
                raise records.NoHeaderError(f"{member.place} has no column of names.")
            yield record
    except records.NoHeaderError as error:
        raise UserError(f"{error}\nSet data.name_columns, or save a plain list as .txt.") from None


def _lines(member: Member) -> Iterator[records.Record]:
    """A name on each line, perhaps with a count. A spreadsheet quotes a name that has a comma."""
    for number, line in records.filled_lines(member):
        if line.startswith("# "):
            continue
        name, _, count = line.strip().partition("\t")
        if not count and (match := _COUNTED.fullmatch(name)):
            name, count = match.groups()
        fields = {_LISTED: _unquoted(name), "count": _unquoted(count)}
        record = records.Record(member.place, number, fields)
        if fields["count"] and not fields["count"][0].isdecimal():
            raise record.error("expected a name, or a name, a tab and a count.")
        yield record


def _unquoted(cell: str) -> str:
    return re.sub(r'^"([^"]*)"$', r"\1", cell.strip())
