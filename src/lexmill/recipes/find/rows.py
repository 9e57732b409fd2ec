"""Labelled texts with their groups, from tables or from the paper's JSON files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa

from lexmill.formats import cells, examples, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.columns import Columns, Layout
from lexmill.runtime.errors import UserError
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


def groups_of(row: Row, lists: Mapping[str, Sequence[str]]) -> list[str]:
    """That of its column, or those whose words it has."""
    if row["group"] is not None:
        return [row["group"]] * bool(row["group"])
    text = f" {' '.join(plain_words(row['text']))} "
    return [name for name, own in lists.items() if any(f" {word.lower()} " in text for word in own)]


def _rows(side: str, layout: Layout, group: str, member: Member) -> Iterator[Outcome]:
    if re.search(r'"(class_names|(text|y)_(train|validate|test))":\s*\[', member.start):
        yield from _of_all_sides(side.replace("dev", "validate"), group, member)
        return
    for row in examples.member_rows(layout, member, partial(_group, group)):
        if not isinstance(row, Rejected) and row.get("pair"):
            raise UserError(f"{member.place} has pairs of texts, and find takes single ones.")
        yield row


def _group(column: str, record: records.Record) -> Row:
    """A test set of another domain may lack the column."""
    has_it = column and column in records.keys_of(record)
    return {"group": cells.as_text(record.get(column)).casefold()} if has_it else {}


def _of_all_sides(side: str, group: str, member: Member) -> Iterator[Outcome]:
    for record in records.sound_records(member, ()):
        texts, labels, names = (
            record.get(key) for key in (f"text_{side}", f"y_{side}", "class_names")
        )
        try:
            groups = record.get(f"{group}_{side}") or [None] * len(texts)
            for number, (text, label, own) in enumerate(zip(texts, labels, groups, strict=True), 1):
                row = {"id": f"{member.name}:{side}:{number}", "text": text.strip(), "prompt": ""}
                row |= {"label": str(names[label]), "group": own and str(own).casefold()}
                yield row if row["text"] else Rejected("no text", row["id"])
        except (AttributeError, LookupError, TypeError, ValueError):
            raise record.error(
                f"expected class_names, and text_{side} and y_{side} of one length."
            ) from None
