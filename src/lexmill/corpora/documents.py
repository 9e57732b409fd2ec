"""Documents from any input: the kind of each file is told from its content and extension."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from lexmill.corpora import blocks, reddit, warc
from lexmill.formats import records
from lexmill.formats.archives import Member, open_members
from lexmill.formats.records import Record
from lexmill.runtime import reading, tables
from lexmill.runtime.dumps import Reader, Source
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.tables import Outcome, Output, Rejected

TEXT_COLUMNS = ("text", "sents", "sentence", "sent", "argument", "premise", "body", "content")
DOCUMENT_CHARS = 20_000
INSPECTED_FILES = 16
"""For the columns: so many of the files with one folder and extension, or in an archive."""
SCHEMA = pa.schema(dict.fromkeys(["id", "text", "url", "meta"], pa.string()))
"""Of tables and text. `meta` holds a row's other fields, as JSON."""

ADDED = ("language", "signature")
"""The columns that curation adds. A user's own of these names become `source_NAME`."""

_OTHER_DUMP = re.compile(rb"<(mediawiki|tmx|cesAlign) [a-z]+[:=]")
_REMEDY = "Set text_column (in a recipe, data.text_column) to its name, or its number from 1."

Unparsed = Callable[[], Iterable[Output]]
Part = tuple[Unparsed, int]
"""Some rows, and their size in bytes."""


def reader(files: Sequence[InputFile], text_column: str = "") -> Reader:
    """`text_column` names a table's column, or numbers it from 1 for tables without a header.

    The rows have the columns of every kind of input among `files`.
    """
    column, alike = records.column_key(text_column), defaultdict(list)
    for file in files:
        alike[file.uri.rpartition("/")[0], file.name.partition(".")[2]].append(file)
    inspected = (file for some in alike.values() for file in some[:INSPECTED_FILES])
    schemas = [schema for file in inspected for schema in _schemas(file, column)]
    try:
        schema = pa.unify_schemas(schemas or [SCHEMA], promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise UserError(f"The inputs' columns do not go together: {error}") from None
    return Reader(schema, partial(_cut, column, schema), _parse)


def _schemas(file: InputFile, column: str) -> Iterator[pa.Schema]:
    """A damaged file is reported when it is read, so that the others are read too."""
    with suppress(UserError), open_members(file) as members:
        for member in itertools.islice(members, INSPECTED_FILES):
            yield _open(member, column)[0]


def _cut(column: str, schema: pa.Schema, source: Source) -> Iterator[list[Unparsed]]:
    block, size = [], 0
    with open_members(source[0]) as members:
        for member in members:
            own, parts = _open(member, column)
            if others := sorted(set(own.names) - set(schema.names)):
                raise UserError(
                    f"{member.place} has columns that the files before it lack: {others}. "
                    "Move it to a folder of its own."
                )
            for part, added in parts:
                block.append(part)
                if (size := size + added) >= blocks.BLOCK_BYTES // 2:
                    yield block
                    block, size = [], 0
    if block:
        yield block


def _parse(block: list[Unparsed]) -> Iterator[Output]:
    for part in block:
        yield from part()


def _open(member: Member, column: str) -> tuple[pa.Schema, Iterator[Part]]:
    """The columns that a file gives, and its parts. No part is read before it is asked for."""
    head = member.stream.peek()
    if root := _OTHER_DUMP.search(head, 0, 1000):
        kind = "wikipedia" if root[1] == b"mediawiki" else "opus"
        raise UserError(
            f"{member.place} is a dump of {kind}. Read it with `lexmill ingest {kind}`."
        )
    if warc.is_warc(member):
        return warc.SCHEMA, ((partial(warc.parse, b), b.size) for b in warc.cut(member))
    if reddit.is_dump(member, column):
        lines = blocks.json_lines(member)
        return reddit.SCHEMA, ((partial(reddit.parse, b), len(b.data)) for b in lines)
    if member.suffix == "parquet" and (own := _own_table(member, column)):
        return own
    if head.startswith(b'{"') and reading.encoding_of(member.stream) == "utf_8_sig":
        lines = blocks.json_lines(member)
        return SCHEMA, ((partial(_from_lines, b, column), len(b.data)) for b in lines)
    rows = _from_table(member, column) if records.holds_records(member) else _from_text(member)
    return SCHEMA, ((partial(list, [row]), _size(row)) for row in rows)


def _size(row: Outcome) -> int:
    return 100 if isinstance(row, Rejected) else sum(map(len, filter(None, row.values())))


def _own_table(member: Member, column: str) -> tuple[pa.Schema, Iterator[Part]] | None:
    """Of a Parquet file with our columns, whose other columns then pass through as they are."""
    table = records.open_parquet(member)
    schema = table.schema_arrow.remove_metadata()
    texts = {f.name for f in schema if f.type in (pa.string(), pa.large_string())}
    is_ours = {"id", "text"} <= texts or {"id", "src", "tgt"} <= texts
    if not is_ours or not (column in ("", "text") or column.isdigit()):
        return None
    if not tables.is_shard(table):
        schema = pa.schema(
            f.with_name(f"source_{f.name}") if f.name in ADDED else f for f in schema
        )

    def parts() -> Iterator[Part]:
        first = 1
        for batch in records.parquet_batches(member, _batch_rows(table)):
            rows = pa.table(batch).rename_columns(schema.names)
            if rows["id"].null_count:
                places = [f"{member.name}:{n}" for n in range(first, first + len(rows))]
                ids = rows["id"].fill_null(pa.array(places, rows["id"].type))
                rows = rows.set_column(schema.names.index("id"), "id", ids)
            first += len(rows)
            yield partial(list, [rows]), rows.nbytes

    return schema, parts()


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
    try:
        found = records.member_records(
            member, TEXT_COLUMNS if numbered else _text_keys(column), numbered
        )
        yield from _documents(found, member.name, column, check=True)
    except records.NoHeaderError as error:
        raise UserError(f"{error}\n{_REMEDY}") from None


def _text_keys(column: str) -> tuple[str, ...]:
    """A number is only for tables without a header, so others may lie beside them."""
    if column.isdigit():
        return (*TEXT_COLUMNS, column)
    return (column,) if column else TEXT_COLUMNS


def _documents(
    found: Iterable[Record], name: str, column: str, *, check: bool
) -> Iterator[Outcome]:
    keys = _text_keys(column)
    for record in found:
        place, fields = f"{name}:{record.line}", record.fields
        if record.problem:
            yield Rejected(record.problem, place)
            continue
        key = next(filter(fields.__contains__, keys), "")
        if check and not key:
            wanted = f"named {column!r}" if len(keys) == 1 else "of text"
            raise record.error(f"there is no column {wanted} among {list(fields)}.\n{_REMEDY}")
        check, value = False, fields[key] if key else None
        text = "\n".join(map(str, value)) if isinstance(value, list) else str(value or "")
        if not (text := text.strip()):
            yield Rejected("no text", place)
            continue
        own_id, url = fields.get("id"), fields.get("url")
        spelt = zip(record.names or fields, fields, strict=False)
        meta = {
            given: fields[k]
            for given, k in spelt
            if k not in (key, "id", "url") and (given or fields[k])
        }
        yield {
            "id": place if own_id in (None, "") else str(own_id),
            "text": text,
            "url": str(url) if url else None,
            "meta": msgspec.json.encode(meta, enc_hook=str).decode() if meta else None,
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
