"""The files inside a tar or zip archive, read like loose ones."""

import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from lexmill.runtime import reading
from lexmill.runtime.compression import DAMAGE, plain_name
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile

_HIDDEN = re.compile(r"(^|/)(\.[^/.]|__MACOSX)")
_OFFICE_SUFFIX = re.compile(r"xls[xmb]?|od[st]|docx?|numbers|pages|pdf|rtf")
_OFFICE_STARTS = (b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf")
_OFFICE_PARTS = {"[Content_Types].xml", "mimetype"}


@dataclass(frozen=True)
class Member:
    """An open, decompressed file. `name` is for row ids, `place` for messages."""

    name: str
    place: str
    stream: io.BufferedReader

    @property
    def suffix(self) -> str:
        """The file's extension, under that of any compression."""
        match = re.search(r"\.(\w+)$", plain_name(self.name))
        return match[1].lower() if match else ""

    @cached_property
    def start(self) -> str:
        """Its first characters, by which to tell its format. Nothing is consumed."""
        encoding = reading.encoding_of(self.stream) or "ascii"
        return re.sub(
            r"\r\n?", "\n", self.stream.peek()[:16384].decode(encoding, "ignore").lstrip()
        )


def each_member[T](
    read: Callable[[Member], Iterable[T]], files: Iterable[InputFile]
) -> Iterator[T]:
    """What `read` gives for each file, or each file in an archive. An empty one gives nothing."""
    for file in files:
        with open_members(file) as members:
            for member in members:
                if member.stream.peek():
                    yield from read(member)


@contextmanager
def open_members(file: InputFile) -> Iterator[Iterator[Member]]:
    """The files in an archive, or the file itself if it is none."""
    with reading.open_bytes(file) as stream, reporting_damage(file):
        yield _members(Member(file.name, str(file), stream))


@contextmanager
def reporting_damage(file: InputFile) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, *DAMAGE) as error:
        raise reading.damaged(str(file), error) from None


def open_zipped(archive: zipfile.ZipFile, name: str, place: str) -> IO[bytes]:
    try:
        return archive.open(name)
    except RuntimeError:
        raise UserError(
            f"{place} needs a password or a rare kind of unzip. Unpack it and name the files."
        ) from None


def _members(outer: Member) -> Iterator[Member]:
    def inner(name: str, raw: object) -> Member:
        return Member(f"{outer.name}/{name}", f"{outer.place}/{name}", reading.decompressed(raw))

    head = outer.stream.peek()
    if _OFFICE_SUFFIX.fullmatch(outer.suffix) or head.startswith(_OFFICE_STARTS):
        raise _office_file(outer)
    if outer.suffix in ("pickle", "pkl"):
        raise UserError(f"{outer.place} is a pickle, which can run any code. Save it as JSON.")
    if head[257:262] == b"ustar":
        with tarfile.open(fileobj=outer.stream, mode="r:") as tar:
            for entry in tar:
                if entry.isfile() and not _HIDDEN.search(entry.name):
                    yield inner(entry.name, tar.extractfile(entry))
            _require_end(outer.stream, tar.offset)
    elif head.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(outer.stream) as archive:
            if _OFFICE_PARTS.intersection(archive.namelist()):
                raise _office_file(outer)
            for name in archive.namelist():
                if not name.endswith("/") and not _HIDDEN.search(name):
                    yield inner(name, open_zipped(archive, name, outer.place))
    else:
        yield outer


def _office_file(member: Member) -> UserError:
    return UserError(
        f"{member.place} is a spreadsheet or a formatted document, which Lexmill does not read. "
        "Save it as CSV or text."
    )


def _require_end(stream: io.BufferedReader, offset: int) -> None:
    """`tarfile` takes a cut or damaged header for the end, where there should be only zeros."""
    stream.seek(offset)
    rest = iter(lambda: stream.read(1 << 20), b"")
    if not (first := next(rest, b"")) or first.strip(b"\0") or any(p.strip(b"\0") for p in rest):
        raise tarfile.ReadError(f"no header at byte {offset}")
