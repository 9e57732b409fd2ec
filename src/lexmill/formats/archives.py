"""The files inside a tar or zip archive, read like loose ones."""

import io
import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lexmill.runtime import reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile

_HIDDEN = re.compile(r"(^|/)(\.[^/.]|__MACOSX)")


@dataclass(frozen=True)
class Member:
    """An open, decompressed file. `name` is for row ids, `place` for messages."""

    name: str
    place: str
    stream: io.BufferedReader

    @property
    def suffix(self) -> str:
        """The file's extension, under that of any compression."""
        match = re.search(r"\.(\w+?)(\.(gz|bz2|xz|zst))?$", self.name.lower())
        return match[1] if match else ""


@contextmanager
def open_members(file: InputFile) -> Iterator[Iterator[Member]]:
    """The files in an archive, or the file itself if it is none."""
    with reading.open_bytes(file) as stream:
        try:
            yield _members(Member(file.name, str(file), stream))
        except (tarfile.TarError, zipfile.BadZipFile) as error:
            raise UserError(f"{file} is cut short or corrupt ({error}). Fetch it again.") from None


def _members(outer: Member) -> Iterator[Member]:
    def inner(name: str, raw: object) -> Member:
        return Member(f"{outer.name}/{name}", f"{outer.place}/{name}", reading.decompressed(raw))

    if outer.suffix in ("xlsx", "xls", "ods", "docx", "doc", "pdf"):
        raise UserError(
            f"{outer.place}: Lexmill does not read this format. Save it as CSV or text."
        )
    head = outer.stream.peek()
    if head[257:262] == b"ustar":
        with tarfile.open(fileobj=outer.stream, mode="r:") as tar:
            for entry in tar:
                if entry.isfile() and not _HIDDEN.search(entry.name):
                    yield inner(entry.name, tar.extractfile(entry))
    elif head.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(outer.stream) as archive:
            for name in archive.namelist():
                if not name.endswith("/") and not _HIDDEN.search(name):
                    yield inner(name, archive.open(name))
    else:
        yield outer
