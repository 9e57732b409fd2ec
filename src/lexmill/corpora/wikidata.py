"""A knowledge base in one language, from Wikidata's JSON dump."""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from lexmill.corpora.blocks import cut_after
from lexmill.formats.archives import Member, each_member
from lexmill.runtime.dumps import Reader
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Outcome, Rejected

CLAIM = pa.struct([("property", pa.string()), ("value", pa.string())])
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "type", "title", "description")),
        ("aliases", pa.list_(pa.string())),
        ("text", pa.string()),
        ("wikipedia", pa.string()),
        ("claims", pa.list_(CLAIM)),
    ]
)

_START = re.compile(rb'\s*+(?:(\[)[ \r]*+\n\s*+(?:\{|\])|\{\s*+"(?:type|id|pageid)")')
_ID_LETTERS = {"item": "Q", "property": "P", "lexeme": "L"}
_Empty = tuple[()]  # some dumps write an empty map as []


class _Term(msgspec.Struct, gc=False):
    value: str


class _Sitelink(msgspec.Struct, gc=False):
    title: str


class _Value(msgspec.Struct, gc=False):
    type: str
    value: Any


class _Snak(msgspec.Struct, gc=False):
    datavalue: _Value | None = None  # absent for `novalue` and `somevalue`


class _Statement(msgspec.Struct, gc=False):
    mainsnak: _Snak
    rank: str = "normal"


def reader(language: str) -> Reader:
    """`language` is a Wikidata code such as `en` or `zh-hans`."""
    if not re.fullmatch(r"[a-z]{2,}(-[a-z0-9]+)*", language):
        raise UserError(f"{language!r} is not a Wikidata language code. Give one such as en or de.")
    return Reader(SCHEMA, partial(each_member, cut), partial(parse, language=language))


def cut(member: Member) -> Iterator[bytes]:
    """Takes the dump's array, with one entity a line, and also plain JSON Lines."""
    file = member.place
    blocks = cut_after(member.stream, b"\n", file)
    first = next(blocks, b"") + next(blocks, b"")
    start = _START.match(first)
    if not start:
        raise UserError(
            f"{file} is not a Wikidata JSON dump with one entity a line, or is cut short. "
            "Give a dump such as latest-all.json.bz2."
        )
    last = b""
    for block in itertools.chain([first], blocks):
        last = block.rstrip().rpartition(b"\n")[2].strip() or last
        yield block
    if not (last == b"]" if start[1] else _is_json(last.rstrip(b","))):
        raise UserError(f"{file} is cut short: its last line does not close it. Fetch it again.")


def _is_json(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _decoder(language: str) -> "msgspec.json.Decoder[Any]":
    """Names only the wanted language, so that the hundreds of others are skipped unbuilt."""

    def one_of(key: str, kind: Any) -> Any:
        fields = [("own", kind | None, None), ("mul", kind | None, None)]
        rename = {"own": key, "mul": "mul" if key != "mul" else ""}
        return msgspec.defstruct("Languages", fields, rename=rename) | _Empty

    fields: list[Any] = [
        ("id", str),
        ("type", str),
        ("labels", one_of(language, _Term), ()),
        ("descriptions", one_of(language, _Term), ()),
        ("aliases", one_of(language, list[_Term]), ()),
        ("sitelinks", one_of(language.replace("-", "_") + "wiki", _Sitelink), ()),
        ("claims", dict[str, list[_Statement]] | _Empty, ()),
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Entity", fields))


def parse(block: bytes, language: str) -> Iterator[Outcome]:
    decoder = _decoder(language)
    for line in block.split(b"\n"):
        line = line.strip(b" \t\r,")
        if line in (b"", b"[", b"]"):
            continue
        try:
            entity = decoder.decode(line)
        except msgspec.ValidationError:
            yield Rejected("not an entity", line[:300].decode(errors="replace"))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            yield Rejected("invalid JSON", line[:300].decode(errors="replace"))
        else:
            yield _row(entity)


def _row(entity: Any) -> Outcome:
    label, description, aliases, sitelink = (
        (terms.own or terms.mul) if terms else None
        for terms in (entity.labels, entity.descriptions, entity.aliases, entity.sitelinks)
    )
    if not label:
        return Rejected("no label in the language", entity.id)
    try:
        claims = [
            (name, _as_text(statement.mainsnak.datavalue))
            for name, statements in (entity.claims or {}).items()
            for statement in statements
            if statement.rank != "deprecated" and statement.mainsnak.datavalue
        ]
    except (KeyError, TypeError, AttributeError):
        return Rejected("malformed claim", entity.id)
    return {
        "id": entity.id,
        "type": entity.type,
        "title": label.value,
        "description": description and description.value,
        "aliases": [alias.value for alias in aliases or ()],
        "text": f"{label.value}: {description.value}" if description else label.value,
        "wikipedia": sitelink and sitelink.title,
        "claims": claims,
    }


def _as_text(data: _Value) -> str:
    value = data.value
    match data.type:
        case "wikibase-entityid":
            return str(
                value.get("id") or _ID_LETTERS[value["entity-type"]] + str(value["numeric-id"])
            )
        case "monolingualtext":
            return str(value["text"])
        case "time":
            return _date(value["time"], value["precision"])
        case "quantity":
            amount, unit = value["amount"].removeprefix("+"), value["unit"].rpartition("/")[2]
            return str(amount) if unit == "1" else f"{amount} {unit}"
        case "globecoordinate":
            return f"{value['latitude']},{value['longitude']}"
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _date(time: str, precision: int) -> str:
    """Only the parts that are known: precision 9 is a year, 10 a month and 11 a day."""
    parts = time.removeprefix("+").partition("T")[0].rsplit("-", 2)
    return "-".join(parts[: max(precision - 8, 1)])
