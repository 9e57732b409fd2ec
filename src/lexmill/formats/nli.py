"""Pairs of a premise and a hypothesis. No message and no count of rejects has their text."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from lexmill.formats import examples
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.columns import Columns, Layout
from lexmill.formats.labels import label_key
from lexmill.formats.records import Record
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

_KNOWN = (Columns(label="entailment_judgment"), Columns(label="entailment_label"))
_UNDECIDED = ("-", "-1")


@step(version=1)
def read_pairs(here: Step, files: Sequence[InputFile], columns: Columns) -> Facts:
    """The premise is `text`, and the hypothesis `pair`."""
    rows = partial(each_member, partial(pairs_in, Layout("classify", True, columns, _KNOWN)))
    return read_table(here, examples.SCHEMA, rows, [(file,) for file in files])


def pairs_in(layout: Layout, member: Member) -> Iterator[Outcome]:
    try:
        for row in examples.member_rows(layout, member, _own_id):
            if isinstance(row, Rejected) or label_key(row["label"]) in _UNDECIDED:
                yield Rejected("its annotators did not agree")
            elif row.get("pair") is None:
                raise UserError(f"{member.place} has no hypothesis. {layout.remedy('pair')}")
            else:
                yield row
    except UserError as error:
        raise UserError(re.sub(r" It starts: .*", "", str(error))) from None


def _own_id(record: Record) -> Row:
    return {} if (own := record.get("pairid", "pair_id", "uid")) is None else {"id": str(own)}
