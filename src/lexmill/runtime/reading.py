"""Input files: finding them, and opening them as decompressed bytes or as text."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import charset_normalizer
import indexed_bzip2
from fsspec.implementations.local import LocalFileSystem
from isal import igzip, isal_zlib

from lexmill.runtime import remote
from lexmill.runtime.errors import UserError
from lexmill.runtime.storage import is_uploaded, locate, redact

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SAMPLE_BYTES = 4 << 20

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": igzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": lambda stream: (
        _Bzip2(stream) if stream.seekable() else bz2.BZ2File(stream)
    ),
    rb"\xfd7zXZ": lzma.open,
    # Reddit's dumps declare a window of 2 GiB, which zstd refuses by default.
    rb"\x28\xb5\x2f\xfd": lambda stream: zstd.open(
        stream, options={zstd.DecompressionParameter.window_log_max: 31}
    ),
}
_DAMAGE: tuple[Any, ...] = (
    EOFError,
    gzip.BadGzipFile,
    zlib.error,
    isal_zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
)


@dataclass(frozen=True)
class InputFile:
    """A file that a step reads. `stamp` changes whenever the file does."""

    name: str
    size: int
    stamp: str
    uri: str = field(metadata={"placement": True})

    def __str__(self) -> str:
        return redact(self.uri)


def find_files(patterns: Iterable[str]) -> tuple[InputFile, ...]:
    """The files that paths, folders and globs name: each once, in the order given, then by name."""
    found = {uri: info for pattern in patterns for uri, info in _matches(pattern)}
    shown = {uri: redact(uri) for uri in found}
    root = len(os.path.commonprefix(list(shown.values())).rpartition("/")[0]) + 1
    return tuple(
        InputFile(shown[uri][root:], found[uri]["size"] or 0, _stamp(uri, found[uri]), uri)
        for uri in found
    )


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
    tops = (
        [own["name"].rstrip("/")] if own else filesystem.glob(path) if "*" in path or local else []
    )
    for top in tops:
        for name, info in filesystem.find(top, detail=True).items():
            if not re.search(r"/[._]", name[len(top) :]):  # manifests and hidden files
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
    return hashlib.sha256(f"{redact(uri)}{remote.version_of(info)}".encode()).hexdigest()


class _Bzip2(io.RawIOBase):
    """Five times as fast as the standard library's, on each of a quarter of the cores."""

    def __init__(self, stream: IO[bytes]) -> None:
        threads = max((os.cpu_count() or 1) // 4, 1)
        self._file = indexed_bzip2.open(stream, parallelization=threads)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def tell(self) -> int:
        return int(self._file.tell())

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._file.readinto(buffer))
        except (RuntimeError, ValueError) as error:
            raise EOFError(error) from None

    def close(self) -> None:
        self._file.close()
        super().close()


_being_read: dict[InputFile, Any] = {}


def position_in(file: InputFile) -> int:
    """How many of a file's stored bytes this process has read, while it has the file open."""
    return int(_being_read[file].tell()) if file in _being_read else 0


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
        raise UserError(f"{file} is not there.") from None
    except PermissionError:
        raise UserError(f"You have no permission to read {file}.") from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, _DAMAGE) or str(error) == "Invalid data stream":  # bz2's wording
            raise UserError(f"{file} is cut short or corrupt ({error}). Fetch it again.") from None
        raise


def decompressed(raw: Any) -> io.BufferedReader:
    stream = io.BufferedReader(raw, SAMPLE_BYTES)
    head = stream.peek()[:16]
    for magic, opener in _DECOMPRESSORS.items():
        if re.match(magic, head):
            return io.BufferedReader(opener(stream), SAMPLE_BYTES)
    return stream


@contextmanager
def open_text(file: InputFile) -> Iterator[IO[str]]:
    with open_bytes(file) as stream, as_text(stream, str(file)) as text:
        yield text


def encoding_of(stream: io.BufferedReader) -> str | None:
    """UTF-8, UTF-16 or Windows-1252, judged from the start of the stream; None if it is none."""
    sample = stream.peek()
    if len(sample) == SAMPLE_BYTES:  # do not end inside a character
        sample = sample[: max(sample.rfind(b"\n"), sample.rfind(b" "), 0) // 2 * 2]
        sample = sample if b"\0" in sample else sample.rstrip(bytes(range(128, 256)))
    match = charset_normalizer.from_bytes(
        sample, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], preemptive_behaviour=False
    ).best()
    return match.encoding.replace("utf_8", "utf_8_sig") if match else None


@contextmanager
def as_text(stream: io.BufferedReader, name: str) -> Iterator[IO[str]]:
    """Reads text with any line ends."""
    remedy = f"{name} is not UTF-8, UTF-16 or Windows-1252 text throughout. Save it as UTF-8."
    if (encoding := encoding_of(stream)) is None:
        raise UserError(remedy)
    try:
        yield io.TextIOWrapper(stream, encoding)
    except UnicodeError:
        raise UserError(remedy) from None
