"""Named vectors: word2vec's text and binary files, GloVe's, and tables."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexmill.formats import cells, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.totals import without_total
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile

Vector = NDArray[np.float32]

MAX_SIZE = 100_000
_MAX_WORD_BYTES = 10_000
_NAMES, _LISTS = ("id", "document", "word", "name"), ("vector", "embedding", "image")
_NO_NUMBERS = {*_NAMES, "", "unnamed_0"}  # with what pandas calls its index
_COUNTS = re.compile(r"(\d+) (\d+)\s*")


def read_vectors(files: Sequence[InputFile]) -> Iterator[tuple[str, Vector]]:
    """All have one size, and there is at least one."""
    return without_total(_vectors(files))


def _vectors(files: Sequence[InputFile]) -> Iterator[tuple[str, Vector]]:
    size = 0
    for place, name, values in each_member(_entries, files):
        if len(values) > MAX_SIZE:
            raise UserError(f"{place}: a vector may have {MAX_SIZE:,} numbers at most.")
        try:
            vector = np.asarray(values, np.float32)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{place}: the vector of {name[:60]!r} is not all numbers with a decimal point "
                f"({str(error)[:100]})."
            ) from None
        size = size or vector.size
        if vector.shape != (size,) or not size or not np.isfinite(vector).all():
            raise UserError(
                f"{place}: {name[:60]!r} has {np.isfinite(vector).sum():,} finite numbers. Each "
                f"vector needs as many as the first, from 1 to {MAX_SIZE:,}."
            )
        yield name, vector
    if not size:
        raise UserError(f"There are no vectors in {', '.join(map(str, files[:3]))}.")


def _entries(member: Member) -> Iterator[tuple[str, str, Any]]:
    if member.suffix == "bin":
        yield from _binary(member)
    elif records.holds_records(member):
        for record in records.sound_records(member, _NAMES):
            yield f"{record.file}, line {record.line}", record.text(*_NAMES), _values(record)
    else:
        for index, (number, line) in enumerate(records.filled_lines(member)):
            if index or not _COUNTS.fullmatch(line):
                name, *values = re.split(r"[ \t]+", line.strip(" \t"), maxsplit=MAX_SIZE + 1)
                yield f"{member.place}, line {number}", name, values


def _values(record: records.Record) -> list[Any]:
    """A list in one column, or a number in each."""
    if (listed := record.get(*_LISTS)) is None:
        return [record.number(key) for key in records.keys_of(record) if key not in _NO_NUMBERS]
    try:
        return cells.as_list(listed)
    except (TypeError, ValueError):
        return str(listed).strip("[] ").split()


def _binary(member: Member) -> Iterator[tuple[str, str, Any]]:
    stream = member.stream
    counts = _COUNTS.fullmatch(stream.readline(50).decode(errors="replace"))
    if not counts or int(counts[2]) > MAX_SIZE:
        raise UserError(f"{member.place} does not start as word2vec's binary files do.")
    for number in range(int(counts[1])):
        name = bytearray()
        while (byte := stream.read(1)) not in b" ":
            name += byte
            if len(name) > _MAX_WORD_BYTES:
                raise reading.damaged(member.place, f"word {number + 1:,} does not end")
        if len(data := stream.read(4 * int(counts[2]))) < 4 * int(counts[2]):
            raise reading.damaged(member.place, f"it ends in vector {number + 1:,}")
        yield member.place, name.decode(errors="replace").strip(), np.frombuffer(data, "<f4")
