"""A user's rows for a task, from tables, CoNLL, SQuAD or lines of text, in one shape."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from lexmill.formats import cells, records, squad
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.columns import ROLES, Columns, Kind, Layout
from lexmill.formats.conll import has_tags, read_conll
from lexmill.formats.records import Record, column_key
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

_WORDS = pa.list_(pa.string())
SCHEMA = pa.schema(
    dict.fromkeys(["id", "text", "pair", "label", "prompt", "language"], pa.string())
    | {"words": _WORDS, "tags": _WORDS, "answers": _WORDS, "start": pa.int32()}
)
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:[-'’.][^\W\u3040-\u9fff]+)*|\S")


@step(version=1)
def read_labelled(
    here: Step,
    kind: Kind,
    files: Sequence[InputFile],
    columns: Columns,
    known: Sequence[Columns] = (),
    where: str = "data.",
) -> Facts:
    """A row without its label or text is an error, since dropping it would change the scores."""
    return _read(here, Layout(kind, True, columns, known, where), files)


@step(version=1)
def read_rows(
    here: Step, kind: Kind, files: Sequence[InputFile], columns: Columns, known: Sequence[Columns]
) -> Facts:
    """Every row, with or without a text."""
    return _read(here, Layout(kind, False, columns, known), files)


def prepared(kind: Kind, row: Row, paired: bool | None) -> Row:
    """A row to predict on, with what its task needs or with its `problem`."""
    if kind == "qa":
        row = {"text": row.get("context"), "pair": row.get("question")} | row
    if row.get("words") and not row.get("text"):
        row = row | {"text": " ".join(row["words"])}
    if not isinstance(text := row.get("text"), str) or not text.strip():
        return row | {"problem": "no text"}
    if kind == "tag" and not row.get("words"):
        return row | {"words": _WORD.findall(text)}
    if kind == "qa" or (paired and kind != "embed"):
        problem = "no question" if kind == "qa" else "no pair"
        return row if row.get("pair") else row | {"problem": problem}
    return row | {"pair": None} if paired is False or kind == "embed" else row


def _read(here: Step, layout: Layout, files: Sequence[InputFile]) -> Facts:
    rows = partial(each_member, partial(member_rows, layout))
    return read_table(here, SCHEMA, rows, [(file,) for file in files])


def member_rows(
    layout: Layout, member: Member, more: Callable[[Record], Row] = lambda _: {}
) -> Iterator[Outcome]:
    """`more` gives further columns from a table's record."""
    if is_plain_text(layout, member):
        for number, line in records.numbered_lines(member):
            if line.strip() or not layout.labelled:
                yield {"id": f"{member.name}:{number}", "text": line.rstrip(), "prompt": ""}
    elif _is_conll(layout, member) and not _is_table(layout, member):
        token, _, tag = (int(key) if key.isdecimal() else 0 for key in layout.given)
        for one in read_conll(member, token, tag, tagged=layout.labelled):
            row = {"id": f"{member.name}:{one.line}", "text": " ".join(one.tokens)}
            row["document"] = str(one.document)
            yield row | {"words": one.tokens, "tags": one.tags if layout.labelled else None}
    else:
        yield from _from_table(layout, member, more)


def is_plain_text(layout: Layout, member: Member) -> bool:
    """Whether each line is a text."""
    needs_columns = any(layout.given) or (layout.labelled and not layout.kind.endswith("_lm"))
    return not (needs_columns or _is_table(layout, member) or _is_conll(layout, member))


def _is_conll(layout: Layout, member: Member) -> bool:
    is_text = member.suffix in ("txt", "md", "") and "conll" not in member.name.lower()
    return layout.kind == "tag" and (layout.labelled or not is_text or has_tags(member))


def _is_table(layout: Layout, member: Member) -> bool:
    may_be_conll = layout.kind == "tag" and member.suffix == "tsv"
    return (records.holds_records(member) and not may_be_conll) or _has_header(layout, member)


def _has_header(layout: Layout, member: Member) -> bool:
    """In CoNLL, a word that is a column's name is chance."""
    return records.has_header(member, {"id", *layout.header}, one_is_enough=layout.kind != "tag")


def _from_table(layout: Layout, member: Member, more: Callable[[Record], Row]) -> Iterator[Outcome]:
    found: Iterable[Record] = records.sound_records(member, layout.header, layout.numbered)
    keys: list[str] = []
    numbers = records.Numbers()
    try:
        for record in squad.flattened(found) if layout.kind == "qa" else map(unnested, found):
            if not keys:
                keys, names = layout.keys(record), set(records.keys_of(record))
                tell_choice(layout, member, record, keys)
            elif record.names and not record.fields.keys() <= names:
                names |= record.fields.keys()
                for old, new in zip(keys, layout.keys(record), strict=True):
                    if new and not old:
                        raise record.error(f"there is {new!r}, which the first row lacks.")
            row = _row(layout, member.name, record, keys, numbers)
            yield row if isinstance(row, Rejected) else row | more(record)
    except records.NoHeaderError as error:
        raise UserError(f"{error}\n{layout.remedy('text')}") from None


def tell_choice(layout: Layout, member: Member, record: Record, keys: list[str]) -> None:
    if (
        layout.labelled
        and not member.name.startswith("part-")
        and (rest := layout.unused(record, keys))
    ):
        taken = (f"the {role} is {key!r}" for role, key in zip(ROLES, keys, strict=True) if key)
        log.info("  %s: %s; not used: %s", member.name, ", ".join(taken), ", ".join(rest)[:200])


def unnested(record: Record) -> Record:
    """The `datasets` library holds parallel text as `{"translation": {"en": ..., "de": ...}}`."""
    if not isinstance(inner := record.fields.get("translation"), dict):
        return record
    outer = {key: value for key, value in record.fields.items() if key != "translation"}
    return replace(record, fields=outer | {column_key(k): v for k, v in inner.items()}, names=())


def _row(
    layout: Layout, name: str, record: Record, keys: list[str], numbers: records.Numbers
) -> Outcome:
    kind, (text_key, pair_key, label_key) = layout.kind, keys
    own_id, text = record.get("id"), record.get(text_key)
    row: Row = {"id": f"{name}:{record.line}" if own_id is None else str(own_id), "prompt": ""}
    row["language"] = cells.as_text(record.get("lang", "language")) or None
    if kind == "tag":
        row["document"] = cells.as_text(record.get("document", "paper"))
    if kind == "tag" and (words := _listed(record, text_key)) is not None:
        row["words"] = words
        row["text"] = " ".join(row["words"])
    else:
        row["text"] = None if text is None else _plain(record, text_key)
        # An answer's place counts the spaces before it.
        row["text"] = text if kind == "qa" and isinstance(text, str) else row["text"]
    if pair_key:
        row["pair"] = "" if record.get(pair_key) is None else _plain(record, pair_key)
    if not layout.labelled:
        return row
    if not (label_key or pair_key):
        return row if row["text"] else Rejected("no text", row["id"])
    for key in filter(None, (text_key, pair_key)):
        record.text(key)
    if not label_key:
        return row
    if kind == "qa":
        return row | squad.answers(record, label_key, row["text"])
    if kind == "tag":
        return row | _tagged(record, row.get("words") or row["text"].split(), label_key)
    if kind == "regress" or (kind == "embed" and pair_key):
        return row | {"label": repr(numbers.read(record, label_key))}
    record.text(label_key)
    label = _plain(record, label_key)
    if kind == "causal_lm":
        return row | {"prompt": row["text"], "text": label}
    return row | {"pair" if kind == "embed" else "label": label}


def _plain(record: Record, key: str) -> str:
    if isinstance(value := record.fields[key], list | dict):
        raise record.error(f"{key!r} holds several values, and one is needed.")
    return str(value).strip()


def _listed(record: Record, key: str) -> list[str] | None:
    """A list, also as JSON or pandas spell one in a cell. None for any other value."""
    value = record.get(key)
    if isinstance(value, str) and re.fullmatch(r"""\[(['"].*['"]|[\d, ]*)\]""", value, re.DOTALL):
        try:
            value = cells.as_list(value)
        except ValueError as error:
            raise record.error(f"{key!r} looks like a list, and is none: {error}.") from None
    return list(map(str, value)) if isinstance(value, list) else None


def _tagged(record: Record, words: list[str], key: str) -> Row:
    tags = _listed(record, key) or str(record.fields.get(key) or "").split()
    if len(tags) != len(words) or not words:
        raise record.error(f"there are {len(words)} words and {len(tags)} tags.")
    return {"words": words, "tags": tags}
