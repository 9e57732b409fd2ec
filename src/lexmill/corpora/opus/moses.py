"""Moses text: two files, loose or in a zip, whose lines match by number alone."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.corpora import blocks
from lexmill.corpora.opus.common import (
    EMPTY_SIDE,
    find_language,
    open_zip,
    pick_languages,
    without_bom,
)
from lexmill.formats.archives import open_zipped
from lexmill.runtime import reading
from lexmill.runtime.compression import plain_name
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.tables import Output, Rejected

INVALID_BYTES = "invalid bytes"

_EXTENSION = re.compile(r"\.([a-z]{2,3}(?:[_-][a-z0-9]{2,4})?)(?:\.txt)?$")
_NOT_LANGUAGES = re.compile("txt|src|tgt|trg|ref|hyp|tok|bpe|raw|in|out|dat|csv|tsv|dev|val")


@dataclass(frozen=True)
class Lines:
    """As many whole lines of the one side as of the other, each with its line feed."""

    name: str
    first: int
    languages: tuple[str | None, str | None]
    src: bytes
    tgt: bytes


@dataclass(frozen=True)
class _Side:
    file: InputFile
    language: str | None
    member: str = ""

    def __str__(self) -> str:
        return f"{self.file}/{self.member}" if self.member else str(self.file)


def zipped_sides(names: Iterable[str]) -> dict[str, str]:
    """Language to member, for members such as Corpus.de-en.de, in the order of that pair."""
    found = []
    for name in names:
        match = re.search(r"(?:^|/)[^./][^/]*\.(\w+)-(\w+)\.(\1|\2)$", name)
        if match:
            found.append((match[3] != match[1], match[3].lower(), name))
    sides = {language: name for _, language, name in sorted(found)}
    # Several corpora in one zip must not be read as one.
    return sides if len(sides) == len(found) == 2 else {}


def cut_zip(file: InputFile, languages: tuple[str, ...]) -> Iterator[Lines]:
    with open_zip(file) as archive:
        members = zipped_sides(archive.namelist())
    codes = pick_languages(members, languages, str(file))
    src, tgt = (_Side(file, code, members[code]) for code in codes)
    return _cut(file.name, src, tgt)


def cut_files(src: InputFile, tgt: InputFile, languages: tuple[str, ...]) -> Iterator[Lines]:
    """The files' order gives the sides. `languages` labels those whose names give no code."""
    codes = _language_of(src), _language_of(tgt)
    if languages and codes == languages[::-1]:
        raise UserError(f"The source language is {languages[0]}, so give {tgt} before {src}.")
    for file, code, wanted in zip((src, tgt), codes, languages, strict=False):
        if code and not find_language(wanted, [code], ""):
            raise UserError(f"By its name {file} is in {code}, and languages= says {wanted}.")
    given = languages or (None, None)
    # One file may be the source of several targets, so ids need both names.
    name = f"{src.name}+{tgt.name}"
    return _cut(name, _Side(src, codes[0] or given[0]), _Side(tgt, codes[1] or given[1]))


def _language_of(file: InputFile) -> str | None:
    match = _EXTENSION.search(plain_name(file.name).lower())
    return match[1] if match and not _NOT_LANGUAGES.fullmatch(match[1]) else None


def _cut(name: str, src: _Side, tgt: _Side) -> Iterator[Lines]:
    counts = [sum(chunk.count(b"\n") for chunk in _chunks(side)) for side in (src, tgt)]
    if counts[0] != counts[1]:
        raise UserError(
            f"{src} has {counts[0]} lines, but {tgt} has {counts[1]}. Moses files match line by "
            "line: check that they belong together and that neither is cut short."
        )
    src_chunks, tgt_chunks = _chunks(src), _chunks(tgt)
    src_held, tgt_held, first = b"", b"", 1
    while True:
        src_held = _filled(src_held, src_chunks, src)
        tgt_held = _filled(tgt_held, tgt_chunks, tgt)
        src_starts, tgt_starts = _line_starts(src_held), _line_starts(tgt_held)
        lines = min(len(src_starts), len(tgt_starts)) - 1
        if not lines:
            return
        src_end, tgt_end = src_starts[lines], tgt_starts[lines]
        languages = src.language, tgt.language
        yield Lines(name, first, languages, src_held[:src_end], tgt_held[:tgt_end])
        src_held, tgt_held, first = src_held[src_end:], tgt_held[tgt_end:], first + lines


def _chunks(side: _Side) -> Iterator[bytes]:
    """Ends with a line feed. Each side opens its own file, so damage is laid to the right one."""
    last = b"\n"
    with _open(side) as stream:
        for last in without_bom(stream, str(side), blocks.BLOCK_BYTES // 8 + 1):
            yield last
    if not last.endswith(b"\n"):
        yield b"\n"


@contextmanager
def _open(side: _Side) -> Iterator[io.BufferedReader]:
    if side.member:
        with (
            open_zip(side.file) as archive,
            open_zipped(archive, side.member, str(side.file)) as member,
        ):
            yield reading.decompressed(member)
    else:
        with reading.open_bytes(side.file) as stream:
            yield stream


def _filled(held: bytes, chunks: Iterator[bytes], side: _Side) -> bytes:
    """`held`, grown to half a block and at least one line, as far as the file goes."""
    parts, size, has_line = [held], len(held), b"\n" in held
    while (size < blocks.BLOCK_BYTES // 2 or not has_line) and (chunk := next(chunks, b"")):
        parts.append(chunk)
        size, has_line = size + len(chunk), has_line or b"\n" in chunk
        if size > blocks.MAX_RECORD_BYTES:
            raise UserError(f"{side} has a line of over 256 MiB, or is another kind of file.")
    return b"".join(parts)


def _line_starts(data: bytes) -> npt.NDArray[np.int32]:
    """Where each whole line starts, and last where the final one ends."""
    feeds = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return np.concatenate([[0], feeds + 1]).astype(np.int32)


def parse(block: Lines) -> Iterator[Output]:
    src, tgt = _stripped_lines(block.src), _stripped_lines(block.tgt)
    numbers = pa.array(np.arange(block.first, block.first + len(src))).cast(pa.string())
    ids = pc.binary_join_element_wise(block.name, numbers, ":")
    is_empty = pc.or_(pc.equal(src, ""), pc.equal(tgt, ""))  # null where a side is invalid
    for reason, mask in ((INVALID_BYTES, is_empty.is_null()), (EMPTY_SIDE, is_empty)):
        if mask.true_count:
            yield Rejected(reason, ids.filter(mask)[0].as_py(), mask.true_count)
    src_lang, tgt_lang = (pa.repeat(pa.scalar(c, pa.string()), len(src)) for c in block.languages)
    table = pa.table(
        {"id": ids, "src": src, "tgt": tgt, "src_lang": src_lang, "tgt_lang": tgt_lang}
    )
    yield table if is_empty.false_count == len(table) else table.filter(pc.invert(is_empty))


def _stripped_lines(data: bytes) -> pa.StringArray:
    """Null for a line that is not UTF-8."""
    starts = _line_starts(data)
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(data)]
    lines = pa.Array.from_buffers(pa.binary(), len(starts) - 1, buffers)
    try:
        texts = lines.cast(pa.string())
    except pa.ArrowInvalid:
        texts = pa.array(map(_decoded, lines.to_pylist()), pa.string())
    if b"\0" in data:  # valid UTF-8, but never text
        texts = pc.if_else(pc.match_substring(texts, "\0"), None, texts)
    return pc.utf8_trim_whitespace(texts)


def _decoded(line: bytes) -> str | None:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return None
