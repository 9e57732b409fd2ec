"""A user's rows for a task, from tables, CoNLL, SQuAD or lines of text, in one shape."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import pyarrow as pa

from lexmill.formats import records, squad
from lexmill.formats.archives import Member, open_members
from lexmill.formats.conll import read_conll
from lexmill.formats.records import Record, column_key
from lexmill.runtime import dumps, reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

Kind = Literal["classify", "regress", "tag", "qa", "causal_lm", "masked_lm", "seq2seq", "embed"]

BLOCK_ROWS, BLOCK_CHARS = 2048, 4 << 20
_WORDS = pa.list_(pa.string())
SCHEMA = pa.schema(
    dict.fromkeys(["id", "text", "pair", "label", "prompt"], pa.string())
    | {"words": _WORDS, "tags": _WORDS, "answers": _WORDS, "start": pa.int32()}
)

_TEXT = (
    "text",
    "sentence",
    "sentence1",
    "sentence_a",
    "premise",
    "review",
    "content",
    "body",
    "input",
    "src",
    "source",
)
_PAIR = ("pair", "text_pair", "sentence2", "sentence_b", "hypothesis")
_WRITTEN = ("target", "tgt", "completion", "response", "output", "summary", "translation")
# For each kind, the usual names of its text, its second text and its label. The first there wins.
_NAMES: dict[Kind, tuple[tuple[str, ...], ...]] = {
    "classify": (_TEXT, _PAIR, ("label", "labels", "class", "category", "target", "sentiment")),
    "regress": (_TEXT, _PAIR, ("label", "score", "target", "rating")),
    "tag": (("words", "tokens", *_TEXT), (), ("tags", "ner_tags", "label", "labels")),
    "qa": (("context", *_TEXT), ("question", "pair"), ("answers", "answer", "label")),
    "causal_lm": (("prompt", *_TEXT), (), _WRITTEN),
    "masked_lm": (_TEXT, (), ()),
    "seq2seq": (("prompt", *_TEXT), (), ("label", *_WRITTEN)),
    "embed": (("query", "anchor", *_TEXT), (*_PAIR, "positive", "tgt"), ("label", "score")),
}
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:[-'’.][^\W\u3040-\u9fff]+)*|\S")


@dataclass(frozen=True)
class Columns:
    """Names, or numbers from 1. An empty one is looked for under its usual names."""

    text: str = ""
    pair: str = ""
    label: str = ""


@step(version=1)
def read_labelled(here: Step, kind: Kind, files: Sequence[InputFile], columns: Columns) -> Facts:
    """A row without its label or text is an error, since dropping it would change the scores."""
    return _read(here, _Layout(kind, True, columns, Columns()), files)


@step(version=1)
def read_rows(
    here: Step, kind: Kind, files: Sequence[InputFile], columns: Columns, trained: Columns
) -> Facts:
    """Every row, with or without a text. The columns of training join the usual names."""
    return _read(here, _Layout(kind, False, columns, trained), files)


def prepared(kind: Kind, row: Row, paired: bool | None) -> Row:
    """A row to predict on, with what its task needs or with its `problem`."""
    if row.get("words") and not row.get("text"):
        row = row | {"text": " ".join(row["words"])}
    if not isinstance(text := row.get("text"), str) or not text.strip():
        return row | {"problem": "no text"}
    if kind == "tag" and not row.get("words"):
        return row | {"words": _WORD.findall(text)}
    if kind == "qa" or (paired and kind != "embed"):
        return row if row.get("pair") else row | {"problem": f"no {_NAMES[kind][1][0]}"}
    return row | {"pair": None} if paired is False or kind == "embed" else row


@dataclass(frozen=True)
class _Layout:
    kind: Kind
    labelled: bool
    columns: Columns
    trained: Columns

    @cached_property
    def given(self) -> list[str]:
        return [column_key(name) for name in vars(self.columns).values()]

    @cached_property
    def names(self) -> list[tuple[str, ...]]:
        """What the text, the pair and the label may be called."""
        known = map(column_key, vars(self.trained).values())
        usual = [(k, *own) if k else own for k, own in zip(known, _NAMES[self.kind], strict=True)]
        return [(key,) if key else own for key, own in zip(self.given, usual, strict=True)]

    def keys(self, first: Record) -> list[str]:
        """Those of the text, the pair and the label in a file; empty for one that it lacks."""
        present = records.keys_of(first)
        places = {str(number): key for number, key in enumerate(present, 1)}
        known = places | {key: key for key in present}
        keys = [next((known[n] for n in names if n in known), "") for names in self.names]
        if self.kind == "causal_lm" and keys[0] == "prompt" and not keys[2]:
            keys[2] = next((key for key in ("label", "text") if key in present), "")
        if not self.labelled:
            keys[2] = ""
        needs_label = self.labelled and self.kind not in ("causal_lm", "masked_lm")
        needed = (True, self.kind == "qa", needs_label and not (self.kind == "embed" and keys[1]))
        for role, key, given, is_needed in zip(
            vars(Columns()), keys, self.given, needed, strict=True
        ):
            if not key and (is_needed or (given and (self.labelled or role != "label"))):
                raise UserError(
                    f"{first.file} has no {given or role} column among {', '.join(present)[:300]}. "
                    + self.remedy(role)
                )
        return keys

    def remedy(self, role: str) -> str:
        return f"Set {'data.' * self.labelled}{role}_column to its name, or its number from 1."


def _read(here: Step, layout: _Layout, files: Sequence[InputFile]) -> Facts:
    reader = dumps.Reader(SCHEMA, partial(_blocks, layout), iter)
    facts = dumps.map_dumps(here, reader, [(file,) for file in files])
    if not facts["rows_kept"]:
        raise UserError(f"There are no rows in {', '.join(map(str, files[:3]))}.")
    return facts


def _blocks(layout: _Layout, source: dumps.Source) -> Iterator[list[Outcome]]:
    block: list[Outcome] = []
    size = 0
    with open_members(source[0]) as members:
        for row in (row for member in members for row in _rows(layout, member)):
            block.append(row)
            size += 0 if isinstance(row, Rejected) else len(row["text"] or "")
            if len(block) == BLOCK_ROWS or size > BLOCK_CHARS:
                yield block
                block, size = [], 0
    if block:
        yield block


def _rows(layout: _Layout, member: Member) -> Iterator[Outcome]:
    is_table = records.holds_records(member) or _has_header(layout, member)
    is_conll = layout.labelled or member.suffix not in ("txt", "")
    if layout.kind == "tag" and not is_table and is_conll:
        for one in read_conll(member, tagged=layout.labelled):
            row = {"id": f"{member.name}:{one.line}", "text": " ".join(one.tokens)}
            yield row | {"words": one.tokens, "tags": one.tags if layout.labelled else None}
    elif is_table or any(layout.given) or (layout.labelled and not layout.kind.endswith("_lm")):
        yield from _from_table(layout, member)
    else:
        with reading.as_text(member.stream, member.place) as text:
            for number, line in enumerate(records.bounded_lines(text, member.place), 1):
                if line.strip() or not layout.labelled:
                    yield {"id": f"{member.name}:{number}", "text": line.strip(), "prompt": ""}


def _has_header(layout: _Layout, member: Member) -> bool:
    """Spreadsheets save tables as `.txt` too."""
    line = (
        member.stream.peek()[:2000].replace(b"\0", b"").decode(errors="ignore").partition("\n")[0]
    )
    cells = [column_key(cell) for cell in re.split("[\t,;|]", line)]
    named = sum(cell == "id" or any(cell in own for own in layout.names) for cell in cells)
    return named > 1 or (named == 1 and "\t" in line and layout.kind != "tag")


def _from_table(layout: _Layout, member: Member) -> Iterator[Outcome]:
    numbered = max(int(key) if key.isdigit() else 0 for key in layout.given)
    header = [name for names in layout.names for name in names if not name.isdigit()]
    header += _NAMES[layout.kind][0] + _NAMES[layout.kind][2] if numbered else []
    found: Iterable[Record] = records.sound_records(member, header, numbered)
    keys: list[str] = []
    numbers = records.Numbers()
    try:
        for record in squad.flattened(found) if layout.kind == "qa" else map(_unnested, found):
            keys = keys or layout.keys(record)
            yield _row(layout, member.name, record, keys, numbers)
    except records.NoHeaderError as error:
        raise UserError(f"{error}\n{layout.remedy('text')}") from None


def _unnested(record: Record) -> Record:
    """The `datasets` library holds parallel text as `{"translation": {"en": ..., "de": ...}}`."""
    if not isinstance(inner := record.fields.get("translation"), dict):
        return record
    outer = {key: value for key, value in record.fields.items() if key != "translation"}
    return replace(record, fields=outer | {column_key(k): v for k, v in inner.items()}, names=())


def _row(
    layout: _Layout, name: str, record: Record, keys: list[str], numbers: records.Numbers
) -> Outcome:
    kind, (text_key, pair_key, label_key) = layout.kind, keys
    own_id, text = record.get("id"), record.get(text_key)
    row: Row = {"id": f"{name}:{record.line}" if own_id is None else str(own_id), "prompt": ""}
    if isinstance(text, list) and kind == "tag":
        row["words"] = list(map(str, text))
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


def _tagged(record: Record, words: list[str], key: str) -> Row:
    given: Any = record.get(key) or []
    tags = list(map(str, given)) if isinstance(given, list) else str(given).split()
    if len(tags) != len(words):
        raise record.error(f"there are {len(words)} words and {len(tags)} tags.")
    return {"words": words, "tags": tags}
