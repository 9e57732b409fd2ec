"""Parallel text as a recipe takes it: what OPUS ships, or a table with `src` and `tgt`."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from lexmill.corpora import documents, opus
from lexmill.formats import records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.runtime import dumps
from lexmill.runtime.compression import plain_name
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected

_PAIRS = pa.schema(dict.fromkeys(["id", "src", "tgt"], pa.string()))
_TABLES = (".csv", ".tsv", ".json", ".jsonl")
_NAMES = (("src", "source"), ("tgt", "target", "translation"))


@step(version=1)
def read_pairs(here: Step, files: Sequence[InputFile]) -> Facts:
    if plain_name(files[0].name).lower().endswith(_TABLES):
        return read_table(here, _PAIRS, partial(each_member, _listed), [(own,) for own in files])
    facts = dumps.map_dumps(here, *open_pairs(files))
    if not facts["rows_kept"]:
        raise UserError(f"There are no pairs in {files[0]}.")
    return facts


def open_pairs(files: Sequence[InputFile]) -> tuple[dumps.Reader, list[dumps.Source]]:
    if not plain_name(files[0].name).lower().endswith((".parquet", *_TABLES)):
        return opus.reader(()), opus.sources(files)
    reader = documents.reader(files)
    if not {"src", "tgt"} <= set(reader.schema.names) - {"text"}:
        raise UserError(
            f"{files[0]} is no parallel text that Lexmill reads. Give two files that match line "
            "by line, a TMX file, or a table from `lexmill ingest opus`."
        )
    return reader, [(file,) for file in files]


def _listed(member: Member) -> Iterator[Outcome]:
    for record in records.sound_records(member, _NAMES[0]):
        if any(set(own).isdisjoint(records.keys_of(record)) for own in _NAMES):
            raise record.error("parallel text needs the columns `src` and `tgt`.")
        src, tgt = ("" if (own := record.get(*n)) is None else str(own).strip() for n in _NAMES)
        row = {"id": f"{member.name}:{record.line}", "src": src, "tgt": tgt}
        yield row if src and tgt else Rejected("an empty side", src or tgt)
