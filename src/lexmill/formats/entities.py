"""A knowledge base's rows, from any table with an `id` column, OBO, MEDIC's lists or Ditto's pairs.

An entity may take several rows, which `retrieval.kb` joins.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from lexmill.formats import ditto, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.records import Record, column_key
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

ATTRIBUTES = pa.list_(pa.struct({"name": pa.string(), "value": pa.string()}))
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "attributes": ATTRIBUTES,
        "aliases": pa.list_(pa.struct({"text": pa.string(), "count": pa.float64()})),
        "also": pa.list_(pa.string()),  # its other ids
        "is_listed": pa.bool_(),  # as against only being referred to
        "key": pa.int64(),  # the id's hash
        "place": pa.string(),  # orders the rows of one entity
    }
)
MAX_DEPTH = 8

Pair = tuple[str, str]

_NAMES = re.compile(r"(preferred_|alt_|other_)?(name|title|label|alias|synonym)(s|es)?([_ ]?\d+)?")
_OTHER_IDS = re.compile(r"alt_ids?")
_COUNTS = ("count", "prior", "popularity")
_BOOKKEEPING = re.compile(
    r"(.*_)?(id|ids|url|uri)|xref|subset|namespace|property_value|is_anonymous|unnamed_\d+"
    r"|(created|creation|updated|modified)(_.*)?| ?\d*"
)
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')


@step(version=1)
def read_entities(here: Step, files: Sequence[InputFile], id_column: str) -> Facts:
    rows = partial(each_member, partial(_rows, id_column))
    return read_table(here, SCHEMA, rows, [(file,) for file in files])


def entity_row(id: str, pairs: Iterable[Pair] = (), count: float = 1, **columns: Any) -> Row:
    """Its aliases are the values of its name columns, or else its first value."""
    given = [(name, text) for name, value in pairs if (text := " ".join(value.split()))]
    kept = [pair for pair in given if not _BOOKKEEPING.fullmatch(pair[0])]
    names = [pair for pair in kept if _NAMES.fullmatch(pair[0])]
    names = names or ([p for p in kept if p[0].endswith(("_name", "_title"))] or kept)[:1]
    return {
        "id": id,
        "attributes": [{"name": n, "value": v} for n, v in dict.fromkeys(names[:1] + kept)],
        "aliases": [{"text": text, "count": count} for text in dict.fromkeys(v for _, v in names)],
        "also": [value for name, value in given if _OTHER_IDS.fullmatch(name)],
        "is_listed": True,
        "key": stable_hash(id),
        "place": "",
    } | columns


def as_text(value: Any) -> str:
    """A cell's value. Tables with an empty cell store their whole numbers as 12.0."""
    if value is None or value != value:  # NaN
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _rows(id_column: str, member: Member) -> Iterator[Outcome]:
    start = "" if member.suffix == "parquet" else member.start
    found: Iterable[Outcome]
    if start.startswith(("format-version:", "[Term]")) or member.suffix == "obo":
        found = _terms(member)
    elif ditto.holds_pairs(start):
        found = (entity_row(pair.right_id, pair.right) for pair in ditto.read_pairs(member))
    elif re.match(r"(?!id\|)[\w:.|-]+\|\|[^|]", start, re.IGNORECASE):
        found = _listed(member)
    else:
        found = _from_table(column_key(id_column), member)
    for number, row in enumerate(found):
        yield row if isinstance(row, Rejected) else row | {"place": f"{member.name} {number:012d}"}


def _from_table(id_key: str, member: Member) -> Iterator[Row]:
    numbers = records.Numbers()
    try:
        for record in records.sound_records(member, [id_key]):
            if not (id := as_text(record.fields.get(id_key))):
                raise record.error(f"there is no value for {id_key!r}. Mend it, or set id_column.")
            count = next((numbers.read(record, k) for k in _COUNTS if record.get(k) is not None), 1)
            if count < 0:
                raise record.error(f"the count {count:g} is below 0.")
            rest = {k: v for k, v in record.fields.items() if k not in (id_key, *_COUNTS)}
            yield entity_row(id, _pairs(record, "", rest, 0), count)
    except records.NoHeaderError as error:
        raise UserError(f"{error}\nSet id_column to the column that holds the ids.") from None


def _pairs(record: Record, name: str, value: Any, depth: int) -> Iterator[Pair]:
    """A list repeats its attribute, and so do bars between names. An object's keys are its own."""
    if depth > MAX_DEPTH:
        raise record.error(f"values may be nested {MAX_DEPTH} deep at most.")
    if isinstance(value, dict):
        if len(value) == 2 and "value" in value and value.keys() & {"name", "property"}:
            value = {as_text(value.get("name") or value.get("property")): value["value"]}
        for key, inner in value.items():
            yield from _pairs(record, column_key(key), inner, depth + 1)
    elif isinstance(value, list):
        for inner in value:
            yield from _pairs(record, name, inner, depth + 1)
    elif depth == 1 and re.fullmatch(r"(alias|synonym)(s|es)?|names|alt_ids?", name):
        yield from ((name, part) for part in as_text(value).split("|"))
    elif not isinstance(value, bytes):
        yield name, as_text(value)


def _listed(member: Member) -> Iterator[Row]:
    """`id|other id||name|synonym`"""
    for number, line in records.filled_lines(member):
        ids, _, names = (part.split("|") for part in line.strip().partition("||"))
        if not (ids[0] and names[0]):
            raise UserError(f"{member.place}, line {number}: expected ids, || and names.")
        pairs = [("name", names[0]), *(("synonym", name) for name in names[1:])]
        yield entity_row(ids[0], pairs, also=ids[1:])


def _terms(member: Member) -> Iterator[Outcome]:
    """An obsolete term becomes another id of the term that replaces it."""
    pairs: list[Pair] | None = None
    first = 0
    for number, line in itertools.chain(records.filled_lines(member), [(0, "[]")]):
        if not line.startswith("["):
            tag, _, value = line.strip().partition(":")
            if pairs is not None and not tag.startswith("!"):
                pairs.append((column_key(tag), _obo_value(tag, value.strip())))
            continue
        if pairs is not None:
            if not (tags := dict(pairs)).get("id"):
                raise UserError(f"{member.place}, line {first}: the term has no id.")
            if tags.get("is_obsolete") != "true":
                yield entity_row(tags["id"], pairs)
            elif "replaced_by" in tags:
                yield entity_row(tags["replaced_by"], also=[tags["id"]], is_listed=False)
            else:
                yield Rejected("obsolete", tags["id"])
        pairs, first = [] if line.strip() == "[Term]" else None, number


def _obo_value(tag: str, value: str) -> str:
    """Of a reference such as `is_a: HP:1 ! All`, the name is what a reader can use."""
    if tag in ("def", "synonym") and (quoted := _QUOTED.match(value)):
        return re.sub(r"\\(.)", r"\1", quoted[1].replace("\\n", " "))
    plain, _, remark = value.partition(" ! ")
    return (remark if remark and tag in ("is_a", "relationship") else plain).strip()
