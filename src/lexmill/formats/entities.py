"""A knowledge base's rows, from any table with an `id` column, OBO, MEDIC's lists or Ditto's pairs.

An entity may take several rows, which `retrieval.kb` joins.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa

from lexmill.formats import cells, ditto, obo, records, totals
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.records import Record, column_key
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.runtime.reading import InputFile
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

ATTRIBUTES = pa.list_(pa.struct({"name": pa.string(), "value": pa.string()}))
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "attributes": ATTRIBUTES,
        "is_named": pa.bool_(),  # whether the first attribute is its name
        "aliases": pa.list_(pa.struct({"text": pa.string(), "count": pa.float64()})),
        "count": pa.float64(),
        "also": pa.list_(pa.string()),  # its other ids
        "is_listed": pa.bool_(),  # as against only being referred to; null rules it out
        "key": pa.int64(),  # the id's hash
        "place": pa.string(),  # orders the rows of one entity
    }
)
MAX_DEPTH = 8
MAX_HOPS = 4
ALIASES = re.compile(r"((alt|other)_(name|label|title)|alias|synonym)(s|es)?([_ ]?\d+)?")

Pair = tuple[str, str]

# The first of these that a table has holds the names. Several columns that fit are joined.
_NAMES = [
    r"((preferred|full|display)_)?names?",
    r"(first|given|middle|last|family|sur)_?name",
    r"title",
    r"(pref(erred)?_?)?labels?",
    r".*_(name|title)",
]
_OTHER_IDS = re.compile(r"alt_ids?")
_COUNTS = ("count", "prior", "popularity")
_WRAPPERS = ("attributes", "properties", "fields")
_BOOKKEEPING = re.compile(
    r"(.*_)?(id|ids|url|uri)|xref|subset|namespace|property_value|is_anonymous"
    r"|(unnamed|index_level)_\d+|(created|creation|updated|modified)(_.*)?|( \d+)?"
)


@dataclass(frozen=True)
class Columns:
    id_column: str = "id"
    name_column: tuple[str, ...] = ()
    """Several are joined. By default, it is looked for under its usual names."""


@step(version=1)
def read_entities(here: Step, files: Sequence[InputFile], columns: Columns) -> Facts:
    rows = partial(each_member, partial(_rows, columns))
    return read_table(here, SCHEMA, rows, [(file,) for file in files])


def entity_row(
    id: str, pairs: Iterable[Pair] = (), count: float = 1, naming: Sequence[str] = (), **given: Any
) -> Row:
    """`naming` are the attributes that make its name, if they are not the usual ones."""
    filled = [(key, text) for key, value in pairs if (text := " ".join(value.split()))]
    given_names = set(naming)
    kept = [
        pair for pair in filled if pair[0] in given_names or not _BOOKKEEPING.fullmatch(pair[0])
    ]
    naming = naming or _naming(tuple(dict.fromkeys(key for key, _ in kept)))
    ranks = {key: rank for rank, key in enumerate(naming)}
    names = sorted((pair for pair in kept if pair[0] in ranks), key=lambda pair: ranks[pair[0]])
    if len({key for key, _ in names}) > 1:
        kept = [pair for pair in kept if pair[0] not in ranks]
        names = [("name", " ".join(value for _, value in names))]
    aliases = [value for _, value in names] + [v for key, v in kept if ALIASES.fullmatch(key)]
    return {
        "id": id,
        "attributes": [{"name": n, "value": v} for n, v in dict.fromkeys(names[:1] + kept)],
        "is_named": bool(names),
        "aliases": [{"text": text, "count": count} for text in dict.fromkeys(aliases)],
        "count": count,
        "also": [value for key, value in filled if _OTHER_IDS.fullmatch(key)],
        "is_listed": True,
        "key": stable_hash(id),
        "place": "",
    } | given


def read_ids(id_column: str, member: Member) -> Iterator[str]:
    return (id for id, _ in _with_ids(column_key(id_column), member))


@lru_cache(maxsize=1024)
def _naming(keys: tuple[str, ...]) -> list[str]:
    fitting = ([k for k in keys if re.fullmatch(p, k) and not ALIASES.fullmatch(k)] for p in _NAMES)
    kind, found = next(((kind, own) for kind, own in enumerate(fitting) if own), (0, []))
    if kind == 1:  # a table may put the surname first
        return sorted(found, key=lambda key: not key.startswith(("first", "given", "middle")))
    return found if kind == len(_NAMES) - 1 else found[:1]


def _rows(columns: Columns, member: Member) -> Iterator[Outcome]:
    start = "" if member.suffix == "parquet" else member.start
    found: Iterable[Outcome]
    if start.startswith(("format-version:", "[Term]")) or member.suffix == "obo":
        found = _terms(member)
    elif ditto.holds_pairs(start):
        found = (entity_row(pair.right_id, pair.right) for pair in ditto.read_pairs(member))
    elif re.match(r"(?!id\|)[\w:.|-]+\|\|[^|]", start, re.IGNORECASE):
        found = _listed(member)
    else:
        found = _from_table(columns, member)
    for number, row in enumerate(found):
        yield row if isinstance(row, Rejected) else row | {"place": f"{member.name} {number:012d}"}


def _with_ids(key: str, member: Member) -> Iterator[tuple[str, Record]]:
    try:
        for record in records.sound_records(member, [key]):
            value = record.fields.get(key)
            if isinstance(value, dict | list):
                raise record.error(f"{key!r} holds several values. Save a record for each entity.")
            if not (id := cells.as_text(value)):
                others = ", ".join(records.keys_of(record))[:200]
                raise record.error(
                    f"there is no {key!r} among {others}. Mend it, or set id_column."
                )
            if re.fullmatch(r"\d[.,]\d+E\+\d+", id):
                raise record.error(f"a spreadsheet has rounded the id {id}. Save ids as text.")
            yield id, record
    except records.NoHeaderError as error:
        raise UserError(f"{error}\nSet id_column to the column that holds the ids.") from None


def _from_table(columns: Columns, member: Member) -> Iterator[Outcome]:
    numbers, id_key = records.Numbers(), column_key(columns.id_column)
    given = [column_key(name) for name in columns.name_column]
    for number, (id, record) in enumerate(_with_ids(id_key, member)):
        count = numbers.count(record, *_COUNTS)
        fields = {k: v for k, v in record.fields.items() if k not in (id_key, *_COUNTS)}
        for key in (key for key in _WRAPPERS if isinstance(fields.get(key), dict)):
            fields |= {column_key(inner): value for inner, value in fields.pop(key).items()}
        naming = given or _naming(tuple(fields))
        fields |= {id_key: id} if id_key in given else {}
        named = set(naming)
        pairs = [p for k, value in fields.items() for p in _pairs(record, k, value, k in named)]
        row = entity_row(id, pairs, count, naming or [""])
        if not number:
            _tell_naming(record, [key for key in naming if key in fields], row, bool(given))
        is_total = naming and not row["aliases"] and totals.may_name_total(id)
        yield Rejected("a row of totals", id) if is_total else row


def _tell_naming(record: Record, naming: list[str], row: Row, is_given: bool) -> None:
    others = [a["name"] for a in row["attributes"] if not ALIASES.fullmatch(a["name"])]
    if is_given and others and not naming:
        log.info("  %s has no name_column, so its rows only add to other files'", record.file)
    elif not is_given and (taken := naming or others[:1]) and taken != ["name"]:
        log.info(
            "  %s: names are taken from %s; name_column changes that",
            record.file,
            " + ".join(taken),
        )


def _pairs(record: Record, key: str, value: Any, is_name: bool, depth: int = 1) -> Iterator[Pair]:
    """A list repeats its attribute. An object's keys are attributes, unless it holds names."""
    if depth > MAX_DEPTH:
        raise record.error(f"values may be nested {MAX_DEPTH} deep at most.")
    is_several = bool(ALIASES.fullmatch(key) or _OTHER_IDS.fullmatch(key) or key == "names")
    if isinstance(value, str) and depth == 1:
        value = cells.as_list(value) if cells.holds_list(value) else value
        value = re.split(r"[|;]", value) if is_several and isinstance(value, str) else value
    if isinstance(value, dict):
        if len(value) == 2 and "value" in value and (label := value.keys() - {"value"}):
            own = cells.as_text(value[(other := label.pop())])
            value = {own if other in ("name", "property") else key: value["value"]}
        for inner, part in value.items():
            own = column_key(inner)
            stays = is_name or is_several or _naming((own,)) or ALIASES.fullmatch(own)
            yield from _pairs(record, key if stays else own, part, is_name, depth + 1)
    elif isinstance(value, list):
        yield from (
            pair for part in value for pair in _pairs(record, key, part, is_name, depth + 1)
        )
    elif not isinstance(value, bytes):
        yield key, cells.as_text(value)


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
    replaced = {}
    for pairs in obo.read_terms(member):
        if (tags := dict(pairs)).get("is_obsolete") != "true":
            yield entity_row(tags["id"], pairs)
        elif "replaced_by" in tags:
            replaced[tags["id"]] = tags["replaced_by"]
        else:
            yield Rejected("obsolete", tags["id"])
    for old in replaced:
        yield entity_row(resolved(old, replaced), also=[old], is_listed=False)


def resolved(id: str, redirects: Mapping[str, str]) -> str:
    for _ in range(MAX_HOPS):
        id = redirects.get(id, id)
    return id
