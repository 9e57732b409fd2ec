"""How a dump is spread over workers: cut into blocks of whole records, each parsed on its own.

Cutting only decompresses and looks for boundaries, so one cutter feeds many parsers. Blocks follow
from the input alone, and each becomes one shard.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lexmill.runtime.errors import UserError
from lexmill.runtime.storage import InputFile
from lexmill.runtime.tables import Output

BLOCK_BYTES = 16 << 20
MAX_RECORD_BYTES = 256 << 20

Source = tuple[InputFile, ...]
"""The files that are read together: one dump, or the two sides of a parallel corpus."""


@dataclass(frozen=True)
class Reader:
    schema: pa.Schema
    cut: Callable[[Source], Iterator[Any]]
    """Blocks that can be pickled. Raises a UserError that names a damaged file."""
    parse: Callable[[Any], Iterable[Output]]


def cut_after(stream: io.BufferedIOBase, mark: bytes, place: str) -> Iterator[bytes]:
    """Blocks that end with `mark`, and last whatever follows the final one."""
    rest = b""
    while data := stream.read(BLOCK_BYTES):
        data = rest + data
        end = data.rfind(mark) + len(mark) if mark in data else 0
        if len(data) - end > MAX_RECORD_BYTES:
            raise UserError(f"{place} has a record of over 256 MiB, or is another kind of file.")
        if end:
            yield data[:end]
        rest = data[end:]
    if rest:
        yield rest
