"""Labelled texts with their groups, from tables or from the paper's JSON files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial

import pyarrow as pa

from lexmill.formats import cells, examples, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.columns import Columns, Layout
from lexmill.formats.labels import label_key
from lexmill.formats.sets import require_apart
from lexmill.runtime.errors import UserError
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row
from lexmill.tasks.plain import plain_words

SCHEMA = pa.schema([*examples.SCHEMA, ("group", pa.string())])


@step(version=1)
def read_texts(
    here: Step, files: Sequence[InputFile], side: str, columns: Columns, group: str
) -> Facts:
    rows = partial(_rows, side, Layout("classify", True, columns), records.column_key(group))
    return read_table(here, SCHEMA, partial(each_member, rows), [(file,) for file in files])


def require_own_rows(sides: Mapping[str, Sequence[str]]) -> None:
    """Only a file that holds all sides may be named for training and for another side too."""
    files = {side: set(find_inputs(own)) for side, own in sides.items()}
    trained = {file.uri for file in files.pop("train")}
    shared = {file for own in files.values() for file in own if file.uri in trained}
    if not all(each_member(lambda member: [_has_all_sides(member)], shared)):
        require_apart(sides)


def groups_of(row: Row, lists: Mapping[str, Sequence[str]]) -> list[str]:
    """That of its column, or those whose words it has."""
    if row["group"] is not None:
        return [row["group"]] if row["group"] else []
    return [name for name, words in lists.items() if has_any(row["text"], words)]


def has_any(text: str, words: Sequence[str]) -> bool:
    """As whole words, in any letter case. Each may be a phrase."""
    spaced = _spaced(text)
    return any(own in spaced for own in _phrases(*words))


def _spaced(text: str) -> str:
    return f" {' '.join(plain_words(text))} "


@lru_cache(maxsize=128)
def _phrases(*words: str) -> list[str]:
    return list(map(_spaced, words))


def _has_all_sides(member: Member) -> bool:
    return bool(re.search(r'"(class_names|(text|y)_(train|validate|test))":\s*\[', member.start))


def _rows(side: str, layout: Layout, group: str, member: Member) -> Iterator[Outcome]:
    if _has_all_sides(member):
        yield from _of_all_sides(side.replace("dev", "validate"), group, member)
        return
    for row in examples.member_rows(layout, member, partial(_group, group)):
        if not isinstance(row, Rejected) and row.get("pair"):
            raise UserError(f"{member.place} has pairs of texts, and find takes single ones.")
        yield row


def _group(column: str, record: records.Record) -> Row:
    """A test set of another domain may lack the column."""
    has_it = column and column in records.keys_of(record)
    return {"group": _group_name(record.get(column))} if has_it else {}


def _group_name(value: object) -> str:
    return label_key(cells.as_text(value)).casefold()


def _of_all_sides(side: str, group: str, member: Member) -> Iterator[Outcome]:
    for record in records.sound_records(member, ()):
        texts, labels, names = (
            record.get(key) for key in (f"text_{side}", f"y_{side}", "class_names")
        )
        try:
            given = record.get(f"{group}_{side}")
            groups = list(map(_group_name, given)) if given else [None] * len(texts)
            for number, (text, label, own) in enumerate(zip(texts, labels, groups, strict=True), 1):
                row = {"id": f"{member.name}:{side}:{number}", "text": text.strip(), "prompt": ""}
                row |= {"label": str(names[label]), "group": own}
                yield row if row["text"] else Rejected("no text", row["id"])
        except (AttributeError, LookupError, TypeError, ValueError):
            raise record.error(
                f"expected class_names, and text_{side} and y_{side} of one length."
            ) from None
