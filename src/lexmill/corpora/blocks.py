"""How a dump is spread over workers: cut into blocks of whole records, each parsed on its own.

Cutting only decompresses and looks for boundaries, so one cutter feeds many parsers. Blocks follow
from the input alone, and each becomes one shard.
"""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lexmill.formats.archives import Member
from lexmill.runtime.errors import UserError

BLOCK_BYTES = 16 << 20
MAX_RECORD_BYTES = 256 << 20


@dataclass(frozen=True)
class Lines:
    """Whole lines of a file, and how many came before them."""

    name: str
    place: str
    offset: int
    data: bytes

    def numbered(self) -> Iterator[tuple[int, bytes]]:
        lines = enumerate(self.data.split(b"\n"), self.offset + 1)
        return ((number, line) for number, line in lines if line and not line.isspace())


def json_lines(member: Member) -> Iterator[Lines]:
    offset = 0
    for data in cut_after(member.stream, b"\n", member.place):
        if not data.endswith(b"\n") and data.strip(b"\0 \t\r"):
            try:
                json.loads(data, strict=False)
            except (ValueError, RecursionError):
                place = f"{member.place}, line {offset + 1}"
                raise UserError(f"{place}: the file is cut short here. Fetch it again.") from None
        yield Lines(member.name, member.place, offset, data)
        offset += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def cut_after(stream: io.BufferedIOBase, mark: bytes, place: str) -> Iterator[bytes]:
    """Blocks that end with `mark`, and last whatever is left."""
    rest = b""
    while data := stream.read(BLOCK_BYTES):
        # A mark that two reads share is passed over, and the next one serves.
        if (end := data.rfind(mark) + len(mark)) >= len(mark):
            yield rest + memoryview(data)[:end]
            rest = data[end:]
        elif len(rest := rest + data) > MAX_RECORD_BYTES:
            raise UserError(f"{place} has a record of over 256 MiB, or is another kind of file.")
    if rest:
        yield rest
