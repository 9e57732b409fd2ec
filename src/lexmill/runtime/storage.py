"""Files on any fsspec store: finding inputs, opening them, and writing without half-done files."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import os
import posixpath
import re
import shutil
import sys
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

import charset_normalizer
import fsspec
import indexed_bzip2
from fsspec.implementations.local import LocalFileSystem
from isal import igzip, isal_zlib

from lexmill.runtime import remote
from lexmill.runtime.errors import UserError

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
_DAMAGE = (EOFError, zlib.error, isal_zlib.error, gzip.BadGzipFile, lzma.LZMAError, zstd.ZstdError)


@dataclass(frozen=True)
class InputFile:
    """A file that a step reads. `stamp` changes whenever the file does."""

    name: str
    size: int
    stamp: str
    uri: str = field(metadata={"placement": True})

    def __str__(self) -> str:
        return redact(self.uri)


def redact(text: str) -> str:
    """`text` without the passwords and signed queries of the URLs in it."""
    return re.sub(r"(://[^\s?]*)\?\S+", r"\1", re.sub(r"://[^/\s]*@", "://", text))


def locate(uri: str) -> tuple[Any, str]:
    """The file system of a URI, and the path on it."""
    try:
        # Another process may have written since the last listing.
        filesystem, path = fsspec.url_to_fs(uri)
        filesystem.invalidate_cache()
    except (ImportError, ValueError) as error:
        raise UserError(f"Cannot open {redact(uri)}: {error}") from None
    return filesystem, path


def is_local(uri: str) -> bool:
    return isinstance(locate(uri)[0], LocalFileSystem)


def absolute(uri: str) -> str:
    """A form of `uri` that means the same in any working directory."""
    return locate(uri)[1] if is_local(uri) else uri.rstrip("/")


def is_uploaded(path: str) -> bool:
    """Whether a local path lies in the throwaway copy that Ray makes of `--working-dir`."""
    return "/runtime_resources/working_dir_files/" in path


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


@contextmanager
def write_atomically(uri: str) -> Iterator[IO[bytes]]:
    """Writes a file that appears whole or not at all."""
    filesystem, path = locate(uri)
    folder, name = posixpath.split(path)
    filesystem.makedirs(folder, exist_ok=True)
    draft = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}.draft"
    try:
        with filesystem.open(draft, "wb") as stream:
            yield stream
        filesystem.mv(draft, path)
    finally:
        if filesystem.exists(draft):
            filesystem.rm_file(draft)


def write_text(uri: str, text: str) -> None:
    with write_atomically(uri) as stream:
        stream.write(text.encode())


def write_json(uri: str, value: Any) -> None:
    write_text(uri, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_bytes(uri: str) -> bytes:
    filesystem, path = locate(uri)
    return cast(bytes, filesystem.cat_file(path))


def read_json(uri: str) -> Any:
    return json.loads(read_bytes(uri))


def exists(uri: str) -> bool:
    filesystem, path = locate(uri)
    return bool(filesystem.exists(path))


def names_in(folder: str) -> list[str]:
    """The names of a folder's entries; none if it does not exist."""
    filesystem, path = locate(folder)
    entries = filesystem.ls(path, detail=False) if filesystem.isdir(path) else []
    return sorted(posixpath.basename(entry.rstrip("/")) for entry in entries)


def remove(uri: str) -> None:
    filesystem, path = locate(uri)
    if not filesystem.exists(path):
        return
    if isinstance(filesystem, LocalFileSystem) and os.path.isdir(path):
        shutil.rmtree(path)
    else:
        filesystem.rm(path, recursive=True)


def remove_drafts(folder: str) -> None:
    """Those that killed writers left."""
    for name in names_in(folder):
        if name.endswith(".draft"):
            remove(f"{folder}/{name}")


def copy_folder(source: str, target: str) -> None:
    """Copies every file under `source`, between any two stores."""
    filesystem, path = locate(source)
    for name in filesystem.find(path):
        with (
            filesystem.open(name, "rb") as old,
            write_atomically(target + name[len(path) :]) as new,
        ):
            shutil.copyfileobj(old, new, SAMPLE_BYTES)


@contextmanager
def reading_folder(uri: str) -> Iterator[Path]:
    """A local folder with the content of `uri`, for libraries that need one."""
    if is_local(uri):
        yield Path(absolute(uri))
        return
    with tempfile.TemporaryDirectory() as folder:
        copy_folder(uri, folder)
        yield Path(folder)


@contextmanager
def writing_folder(uri: str) -> Iterator[Path]:
    """A local folder whose content ends up under `uri`."""
    if is_local(uri):
        Path(absolute(uri)).mkdir(parents=True, exist_ok=True)
        yield Path(absolute(uri))
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
        copy_folder(folder, uri)
