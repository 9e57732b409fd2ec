"""Input files: finding them, and opening them as decompressed bytes or as text."""

import hashlib
import io
import os
import platform
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

import charset_normalizer
from fsspec.implementations.local import LocalFileSystem

from lexmill.runtime import compression, remote
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.runtime.storage import is_uploaded, locate, redact, those_in

SAMPLE_BYTES = 4 << 20
MAX_CHARS = 64 << 20
"""Of any text that is held whole: a line, a row or a document."""

_HIDDEN = re.compile(r"/[._]")  # our manifests too


@dataclass(frozen=True)
class InputFile:
    """A file that a step reads. `stamp` changes whenever the file does."""

    name: str
    size: int
    stamp: str
    uri: str = field(metadata={"placement": True, "input": True})

    def __str__(self) -> str:
        return redact(self.uri)


def find_files(
    patterns: Iterable[str], *, repeats: bool = False, outside: str = ""
) -> tuple[InputFile, ...]:
    """The files that paths, folders and globs name, in the order given and then by name.

    Each comes once, or with `repeats` as often as it is named. Those in the folder `outside`, a
    command's output, are left out.
    """
    matches = []
    for pattern in patterns:
        own = _matches(pattern)
        written = those_in((uri for uri, _ in own), outside) if outside else set()
        own = [match for match in own if match[0] not in written]
        if not own:
            raise UserError(
                f"The input {redact(pattern)} lies in --out. Name a new folder for --out."
            )
        matches += own
    found, files, taken = dict(matches), {}, Counter[str]()
    root = len(os.path.commonprefix(list(map(redact, found))).rpartition("/")[0]) + 1
    for uri, info in found.items():
        taken[name := redact(uri)[root:]] += 1
        if taken[name] > 1:  # URLs that differ in their queries alone
            name = f"{taken[name]}/{name}"
        files[uri] = InputFile(name, info["size"] or 0, _stamp(uri, info), uri)
    return tuple(files[uri] for uri, _ in matches) if repeats else tuple(files.values())


def one_file(uri: str) -> InputFile:
    files = find_files([uri])
    if len(files) > 1:
        raise UserError(f"{redact(uri)} names {len(files)} files, but one is needed.")
    return files[0]


def _matches(pattern: str) -> list[tuple[str, dict[str, Any]]]:
    filesystem, path = locate(pattern)
    local = isinstance(filesystem, LocalFileSystem)
    try:
        own = (
            filesystem.info(path)
            if local
            else remote.retried(lambda: filesystem.info(path), redact(pattern))
        )
    except (FileNotFoundError, NotADirectoryError):
        own = None
    except PermissionError:
        raise UserError(f"You have no permission to read {redact(pattern)}.") from None
    if own and (own := _followed(filesystem, own))["type"] != "directory":
        return [(path if local else pattern, own)]
    entries = {}
    tops = [own["name"].rstrip("/")] if own else []
    if not own and (local or "*" in path):
        asked = _HIDDEN.findall(path)
        tops = [top for top in filesystem.glob(path) if _HIDDEN.findall(top) == asked]
    for top in tops:
        for name, info in filesystem.find(top, detail=True).items():
            if not _HIDDEN.search(name, len(top)):
                uri = name if local else filesystem.unstrip_protocol(name)
                entries[uri] = _followed(filesystem, info)
    if not entries:
        where = f" (looked in {os.getcwd()})" if local and not os.path.isabs(pattern) else ""
        raise UserError(f"No file matches {redact(pattern)}{where}. Check the path.")
    return sorted(entries.items())


def _followed(filesystem: Any, info: dict[str, Any]) -> dict[str, Any]:
    return dict(filesystem.info(os.path.realpath(info["name"]))) if info.get("islink") else info


def _stamp(uri: str, info: dict[str, Any]) -> str:
    if is_uploaded(uri):  # its folder and time change with each submission
        with open(uri, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    # A query may be a signature that is renewed, or say which file is meant. An etag settles it.
    place = redact(uri) if info.get("ETag") or "?" not in uri else uri
    return hashlib.sha256(f"{place}{remote.version_of(info)}".encode()).hexdigest()


_being_read: dict[InputFile, Any] = {}


def position_in(file: InputFile) -> int:
    """How many of a file's stored bytes this process has read, while it has the file open."""
    if (raw := _being_read.get(file)) is None:
        return 0
    return file.size if raw.closed else int(raw.tell())  # a reader of text closes it when done


@contextmanager
def open_bytes(file: InputFile) -> Iterator[io.BufferedReader]:
    """The file's bytes, decompressed. Damage met while reading is reported with the file's name."""
    filesystem, path = locate(file.uri)
    try:
        local = isinstance(filesystem, LocalFileSystem)
        with (
            open(path, "rb", 0)
            if local
            else remote.ResumingReader(filesystem, path, str(file)) as raw
        ):
            _being_read[file] = raw
            try:
                with decompressed(raw) as stream:
                    yield stream
            finally:
                _being_read.pop(file, None)
    except FileNotFoundError:
        raise UserError(f"{file} is not there, as {platform.node()} sees it.") from None
    except PermissionError:
        raise UserError(f"You have no permission to read {file}.") from None
    except compression.DAMAGE as error:
        raise damaged(str(file), error) from None


def damaged(place: str, cause: object) -> UserError:
    return UserError(f"{place} is cut short or corrupt ({cause}). Fetch it again.")


def decompressed(raw: Any) -> io.BufferedReader:
    stream = io.BufferedReader(raw, SAMPLE_BYTES)
    inner = compression.decompressor(stream)
    if inner is None:
        return stream
    # A raw reader may give less than it is asked for, and `peek` must show a full sample.
    filling = io.BufferedReader(inner) if isinstance(inner, io.RawIOBase) else inner
    return io.BufferedReader(filling, SAMPLE_BYTES)


@contextmanager
def open_text(file: InputFile) -> Iterator[IO[str]]:
    with open_bytes(file) as stream, as_text(stream, str(file)) as text:
        yield text


def read_whole(text: IO[str], place: str, most: int = MAX_CHARS) -> str:
    if len(whole := text.read(most + 1)) > most:
        raise UserError(f"{place} may hold {most >> 20} Mi characters at most.")
    return whole


def encoding_of(stream: io.BufferedReader) -> str | None:
    """UTF-8, UTF-16 or Windows-1252, judged from the start of the stream; None if it is none."""
    sample = stream.peek()
    if len(sample) == SAMPLE_BYTES:  # do not end inside a character
        sample = sample[: max(sample.rfind(b"\n"), sample.rfind(b" "), 0) // 2 * 2]
        sample = sample if b"\0" in sample else sample.rstrip(bytes(range(128, 256)))
    with suppress(UnicodeError):  # the library takes UTF-8 with many symbols for Windows-1252
        if "\0" not in sample.decode():
            return "utf_8_sig"
    match = charset_normalizer.from_bytes(
        sample, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], preemptive_behaviour=False
    ).best()
    return match.encoding.replace("utf_8", "utf_8_sig") if match else None


@contextmanager
def as_text(stream: io.BufferedReader, name: str) -> Iterator[io.TextIOWrapper]:
    """Reads text with any line ends."""
    remedy = f"{name} is not UTF-8, UTF-16 or Windows-1252 text throughout. Save it as UTF-8."
    if (encoding := encoding_of(stream)) is None:
        raise UserError(remedy)
    if encoding == "cp1252":  # other one-byte encodings look much the same
        log.info("  %s is read as Windows-1252. If it is not, save it as UTF-8.", name)
    try:
        yield io.TextIOWrapper(stream, encoding)
    except UnicodeError:
        raise UserError(remedy) from None
