"""Rows to one file, in the format that its extension names."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import IO

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from lexmill.formats.cells import as_cell as as_cell
from lexmill.runtime import storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row

Writer = Callable[[IO[bytes], pa.Schema, Iterable[pa.Table]], None]


def writer_for(uri: str, own: Mapping[str, Writer]) -> Writer:
    writers = {**TABLES, **own}
    if (suffix := uri.rpartition(".")[2].lower()) not in writers:
        raise UserError(f"--out {storage.redact(uri)} must end in .{', .'.join(writers)}.")
    return writers[suffix]


def write_rows(uri: str, schema: pa.Schema, rows: Iterable[Row]) -> None:
    with storage.write_atomically(uri) as stream:
        writer_for(uri, {})(stream, schema, tables.gathered(rows, schema))


def _json_lines(stream: IO[bytes], schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    for part in parts:
        stream.write(msgspec.json.Encoder().encode_lines(part.to_pylist()))


def _delimited(
    separator: str, stream: IO[bytes], schema: pa.Schema, parts: Iterable[pa.Table]
) -> None:
    text = io.TextIOWrapper(stream, "utf-8", newline="")
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(map(as_cell, schema.names))
    for part in parts:
        writer.writerows(map(as_cell, row.values()) for row in part.to_pylist())
    text.detach()


def _parquet(stream: IO[bytes], schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        for part in parts:
            writer.write_table(part)


TABLES: dict[str, Writer] = {
    "jsonl": _json_lines,
    "csv": partial(_delimited, ","),
    "tsv": partial(_delimited, "\t"),
    "parquet": _parquet,
}
