"""Documents from any input: the kind of each file is told from its content and extension."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from lexmill.corpora import blocks, reddit, warc
from lexmill.formats import records
from lexmill.formats.archives import Member, open_members
from lexmill.formats.records import Record
from lexmill.runtime import reading
from lexmill.runtime.dumps import Reader, Source
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.tables import Outcome, Output, Rejected

TEXT_COLUMNS = ("text", "sents", "sentence", "sent", "argument", "premise", "body", "content")
DOCUMENT_CHARS = 20_000
INSPECTED_FILES = 16
"""For the columns: so many of the files with one folder and extension."""
SCHEMA = pa.schema(dict.fromkeys(["id", "text", "url", "meta"], pa.string()))
"""Of tables and text. `meta` holds a row's other fields, as JSON."""

_REMEDY = "Set text_column (in a recipe, data.text_column) to its name, or its number from 1."

Unparsed = Callable[[], Iterable[Output]]
Part = tuple[Unparsed, int]
"""Some rows, and their size in bytes."""


def reader(files: Sequence[InputFile], text_column: str = "") -> Reader:
    """`text_column` names a table's column, or numbers it from 1 for tables without a header.

    The rows have the columns of every kind of input among `files`.
    """
    alike = defaultdict(list)
    for file in files:
        alike[file.uri.rpartition("/")[0], file.name.partition(".")[2]].append(file)
    schemas = [_schema(file) for some in alike.values() for file in some[:INSPECTED_FILES]]
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise UserError(f"The inputs' columns do not go together: {error}") from None
    return Reader(schema, partial(_cut, records.column_key(text_column), schema), _parse)


def _schema(file: InputFile) -> pa.Schema:
    with open_members(file) as members:
        member = next(members, None)
        if member and (table := _own_table(member)):
            return table.schema_arrow.remove_metadata()
        if member and warc.is_warc(member):
            return warc.SCHEMA
        return reddit.SCHEMA if member and reddit.is_dump(member) else SCHEMA


def _own_table(member: Member) -> pq.ParquetFile | None:
    """A Parquet file with our columns, whose other columns then pass through as they are."""
    if member.suffix != "parquet":
        return None
    table = records.open_parquet(member)
    texts = {f.name for f in table.schema_arrow if f.type in (pa.string(), pa.large_string())}
    return table if {"id", "text"} <= texts or {"id", "src", "tgt"} <= texts else None


def _cut(column: str, schema: pa.Schema, source: Source) -> Iterator[list[Unparsed]]:
    block, size = [], 0
    with open_members(source[0]) as members:
        for part, added in (part for member in members for part in _parts(member, column, schema)):
            block.append(part)
            if (size := size + added) >= blocks.BLOCK_BYTES // 2:
                yield block
                block, size = [], 0
    if block:
        yield block


def _parse(block: list[Unparsed]) -> Iterator[Output]:
    for part in block:
        yield from part()


def _parts(member: Member, column: str, schema: pa.Schema) -> Iterator[Part]:
    if warc.is_warc(member):
        return ((partial(warc.parse, block), block.size) for block in warc.cut(member))
    if reddit.is_dump(member):
        return ((partial(reddit.parse, b), len(b.data)) for b in blocks.json_lines(member))
    if table := _own_table(member):
        if others := set(table.schema_arrow.names) - set(schema.names):
            raise UserError(
                f"{member.place} has columns that the files before it lack: {sorted(others)}. "
                "Move it to a folder of its own."
            )
        batches = table.iter_batches(_batch_rows(table))
        return ((partial(list, [pa.table(batch)]), batch.nbytes) for batch in batches)
    if member.stream.peek().startswith(b'{"') and reading.encoding_of(member.stream) == "utf_8_sig":
        lines = blocks.json_lines(member)
        return ((partial(_from_lines, block, column), len(block.data)) for block in lines)
    rows = _from_table(member, column) if records.holds_records(member) else _from_text(member)
    return (
        (partial(list, [row]), len(row["text"]) if isinstance(row, dict) else 100) for row in rows
    )


def _batch_rows(table: pq.ParquetFile) -> int:
    """About a block's worth of rows."""
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    size = sum(group.total_byte_size for group in groups)
    return int(min(max(table.metadata.num_rows * blocks.BLOCK_BYTES // max(size, 1), 1), 200_000))


def _from_lines(block: blocks.Lines, column: str) -> Iterator[Outcome]:
    found = (records.json_record(block.place, *numbered) for numbered in block.numbered())
    return _documents(found, block.name, column, check=block.offset == 0)


def _from_table(member: Member, column: str) -> Iterator[Outcome]:
    numbered = int(column) if column.isdigit() else 0
    names = TEXT_COLUMNS if numbered or not column else (column, *TEXT_COLUMNS)
    try:
        found = records.member_records(member, names, numbered)
        yield from _documents(found, member.name, column, check=True)
    except records.NoHeaderError as error:
        raise UserError(f"{error}\n{_REMEDY}") from None


def _documents(
    found: Iterable[Record], name: str, column: str, *, check: bool
) -> Iterator[Outcome]:
    for record in found:
        place, fields = f"{name}:{record.line}", record.fields
        if record.problem:
            yield Rejected(record.problem, place)
            continue
        key = next((key for key in (column, *TEXT_COLUMNS) if key and key in fields), None)
        if check and key is None:
            raise record.error(f"there is no column of text among {list(fields)}.\n{_REMEDY}")
        check, value = False, fields.pop(key or "", None)
        text = "\n".join(map(str, value)) if isinstance(value, list) else str(value or "")
        if not (text := text.strip()):
            yield Rejected("no text", place)
            continue
        own_id, url = fields.pop("id", None), fields.pop("url", None)
        yield {
            "id": place if own_id in (None, "") else str(own_id),
            "text": text,
            "url": str(url) if url else None,
            "meta": msgspec.json.encode(fields, enc_hook=str).decode() if fields else None,
        }


def _from_text(member: Member) -> Iterator[Outcome]:
    """A text file is one document. A long one is cut, at a blank line if one comes in time."""
    lines: list[str] = []
    size, first = 0, 1

    def document() -> Outcome:
        text = "\n\n".join(map(_unwrapped, re.split(r"\n\s*\n", "".join(lines).strip())))
        place = f"{member.name}:{first}"
        return {"id": place, "text": text} if text else Rejected("no text", place)

    with reading.as_text(member.stream, member.place) as text:
        for number, line in enumerate(records.bounded_lines(text, member.place), 1):
            if "\0" in line:
                raise UserError(f"{member.place} is no text, table, WARC file or Reddit dump.")
            if size > DOCUMENT_CHARS * (5 if line.strip() else 1):
                yield document()
                lines, size, first = [], 0, number
            lines.append(line)
            size += len(line)
    yield document()


def _unwrapped(paragraph: str) -> str:
    """Joins lines that an editor wrapped: each was too full to take the next one's first word."""
    lines = [line.strip() for line in paragraph.split("\n")]
    width = max(map(len, lines))
    pairs = itertools.pairwise(lines)
    full = all(len(line) + len(after.partition(" ")[0]) + 4 > width for line, after in pairs)
    ends = all(re.search(r"[.!?]\W?$", line) for line in lines[:-1])
    return (" " if full and not ends and 40 <= width <= 120 else "\n").join(lines)
