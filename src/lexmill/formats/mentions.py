"""Documents and their mentions, from tables, JSON and the linking benchmarks' files."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from lexmill.formats import records
from lexmill.formats.annotated import Annotated
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.cells import as_list, as_text, holds_list
from lexmill.formats.linked import SCHEMA, in_context, mention
from lexmill.formats.records import Record
from lexmill.runtime.dumps import Source
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

_GOLD = ("gold", "entity", "entity_id", "label")
_GOLD_OR_ID = ("gold", "entity", "entity_id", "id", "label")  # beside an id, a label is a type
_HEADER = ("mention", "text")


@step(version=1)
def read_documents(here: Step, files: Sequence[InputFile], labelled: bool) -> Facts:
    """The files are read together, since some formats keep text and mentions apart."""
    return read_table(here, SCHEMA, partial(_documents, labelled), [tuple(files)])


def _documents(labelled: bool, source: Source) -> Iterator[Row]:
    annotated = Annotated(labelled)

    def read(member: Member) -> Iterable[Row]:
        found = annotated.read(member)
        return _from_records(member, labelled) if found is None else found

    for document in itertools.chain(each_member(read, source), annotated.rest()):
        if labelled and document["mentions"] is None:
            raise UserError(f"The document {document['id']} has no mentions to learn or score.")
        yield document


def _from_records(member: Member, labelled: bool) -> Iterator[Row]:
    """Rows that follow each other with one text and a span each are one document."""
    last: Row | None = None
    last_id = None
    for record in records.sound_records(member, _HEADER):
        try:
            found = list(_from_record(record, f"{member.name}:{record.line}", labelled))
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            cause = f"there is no {error}" if isinstance(error, KeyError) else error
            raise record.error(f"the mentions cannot be read: {cause}.") from None
        for document in found:
            is_same = last and (last_id, last["text"]) == (record.get("id"), document["text"])
            if (
                last
                and is_same
                and record.fields.keys() & {"start", "mention"}
                and record.get("text")
            ):
                last["mentions"] += document["mentions"]
            else:
                yield from [last] if last else ()
                last, last_id = document, record.get("id")
    yield from [last] if last else ()


def _from_record(record: Record, place: str, labelled: bool) -> Iterator[Row]:
    fields, text = record.fields, str(record.get("text") or "")
    id = as_text(fields.get("id")) or place
    if "meta" in fields and "output" in fields:  # KILT
        meta, gold = fields["meta"], [answer["answer"] for answer in fields["output"]]
        parts = (meta["left_context"], meta["mention"], meta["right_context"])
        yield in_context(id, *parts, gold=gold, candidates=_ids(fields.get("candidates")))
    elif "wikipedia_titles" in fields:  # ZELDA, where a span may run past the text's end
        pairs = zip(as_list(fields["index"]), as_list(fields["wikipedia_titles"]), strict=True)
        spans = [mention(text, at, min(end, len(text)), [title]) for (at, end), title in pairs]
        yield {"id": id, "text": text, "mentions": spans}
    elif all(isinstance(value, dict) and "sentence" in value for value in fields.values()):
        yield from map(_in_context_el, record.names, fields.values())
    elif "start" in fields or ("mention" in fields and "text" in fields):
        own = {key: value for key, value in fields.items() if key != "text"}
        yield {"id": id, "text": text, "mentions": [_span(text, own, labelled, _GOLD)]}
    elif "mention" in fields:
        left, right = (as_text(record.get(side, f"{side}_context")) for side in ("left", "right"))
        details = _details(fields, labelled, _GOLD_OR_ID)
        is_gold = labelled and not fields.keys() & _GOLD[:3]
        yield in_context(place if is_gold else id, left, record.text("mention"), right, **details)
    elif "text" not in fields:
        raise record.error("there is neither a text nor a mention.")
    elif (given := record.get("mentions")) is None:
        yield {"id": id, "text": text, "mentions": None}
    else:
        spans = [_span(text, one, labelled, _GOLD_OR_ID) for one in as_list(given)]
        yield {"id": id, "text": text, "mentions": spans}


def _in_context_el(name: str, document: Row) -> Row:
    text, own = document["sentence"], document["entities"]
    columns = (own[key] for key in ("starts", "ends", "entity_names", "entity_candidates"))
    spans = [
        mention(text, start, end, _ids(gold) or [], _ids(candidates))
        for start, end, gold, candidates in zip(*columns, strict=True)
    ]
    return {"id": name, "text": text, "mentions": spans}


def _span(text: str, fields: Row, labelled: bool, gold_keys: Sequence[str]) -> Row:
    named = as_text(fields.get("mention") or fields.get("text"))
    if named and "start" not in fields:
        if not (
            found := re.search(rf"\b{re.escape(named)}\b", text)
            or re.search(re.escape(named), text)
        ):
            raise ValueError(f"{named!r} is not in the text")
        start, end = found.span()
    else:
        start, end = (_offset(fields, key) for key in ("start", "end"))
    own = text[start:end]
    if named and own.strip() != named:
        raise ValueError(f"characters {start} to {end} are {own!r}, and not {named!r}")
    if (
        "\n" in text[:start]
        and not named
        and (own != own.strip() or re.match("[a-z]{2}", text[start - 1 : start + 1]))
    ):
        raise ValueError(
            f"{own!r} looks shifted. Count a line break as one character, or add `mention`"
        )
    return mention(text, start, end, **_details(fields, labelled, gold_keys))


def _offset(fields: Row, key: str) -> int:
    if not re.fullmatch(r"\d{1,12}(\.0+)?", value := as_text(fields[key])):
        raise ValueError(f"{key} is {value!r}, and not an offset in characters")
    return int(float(value))


def _details(fields: Row, labelled: bool, gold_keys: Sequence[str]) -> Row:
    """An empty entity, or NIL, is a mention that the knowledge base lacks."""
    key = next((key for key in gold_keys if key in fields), "")
    if labelled and not key:
        raise ValueError(f"none of {', '.join(gold_keys)} is there to name the right entity")
    gold = [id for id in _ids(fields.get(key)) or () if id.upper() not in ("NIL", "--NME--")]
    priors = fields.get("priors") or None
    return {
        "gold": gold if labelled else [],
        "type": as_text(fields.get("type")),
        "candidates": _ids(fields.get("candidates")),
        "priors": priors and [float(prior) for prior in as_list(priors)],
    }


def _ids(value: Any) -> list[str] | None:
    if value is None or value == "":
        return None
    if isinstance(value, str):
        value = as_list(value) if holds_list(value) else value.split("|")
    return [id for id in map(as_text, value if isinstance(value, list) else [value]) if id]
