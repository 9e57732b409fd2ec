"""Compressed streams, told by their first bytes. Damage anywhere in one raises one of DAMAGE."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable
from typing import Any

import indexed_bzip2
from compression import zstd
from isal import igzip, isal_zlib

DAMAGE: tuple[Any, ...] = (EOFError, gzip.BadGzipFile, zlib.error, isal_zlib.error, zstd.ZstdError)


def plain_name(name: str) -> str:
    """`name` without the extension of its compression."""
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", name, flags=re.IGNORECASE)


def decompressor(stream: io.BufferedReader) -> Any:
    """A reader of the stream's content, or None if it is not compressed."""
    head = stream.peek()[:16]
    if head.startswith(b"\x1f\x8b"):
        return igzip.open(stream)
    if re.match(rb"BZh[1-9](1AY&SY|\x17rE8P)", head):
        return _Bzip2(stream) if stream.seekable() else _Streams(stream, bz2.BZ2Decompressor)
    if head.startswith(b"\xfd7zXZ"):
        return _Streams(stream, lzma.LZMADecompressor)
    if head.startswith(b"\x28\xb5\x2f\xfd"):
        # Reddit's dumps declare a window of 2 GiB, which zstd refuses by default.
        return zstd.open(stream, options={zstd.DecompressionParameter.window_log_max: 31})
    return None


class _Streams(io.RawIOBase):
    """Streams back to back. `lzma.open` and `bz2.open` take a damaged one for the file's end."""

    def __init__(self, stream: io.BufferedReader, start: Callable[[], Any]) -> None:
        self._stream, self._start, self._current = stream, start, start()
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stream.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while whence == io.SEEK_END and self.read(1 << 20):
            pass
        target = offset if whence == io.SEEK_SET else self._position + offset
        if target < self._position:
            self._stream.seek(0)
            self._current, self._position = self._start(), 0
        while self._position < target and self.read(min(target - self._position, 1 << 20)):
            pass
        return self._position

    def readinto(self, buffer: Any) -> int:
        output = b""
        while not output:
            if self._current.eof:
                data = self._current.unused_data
                while not (data := data.lstrip(b"\0")):  # padding
                    if not (data := self._stream.read(1 << 16)):
                        return 0
                self._current = self._start()
            elif not self._current.needs_input:
                data = b""
            elif not (data := self._stream.read(1 << 16)):
                raise EOFError("it ends inside a stream")
            try:
                output = self._current.decompress(data, len(buffer))
            except (OSError, lzma.LZMAError) as error:
                raise EOFError(error) from None
        buffer[: len(output)] = output
        self._position += len(output)
        return len(output)


class _Bzip2(io.RawIOBase):
    """Five times as fast as the standard library's, on each of a quarter of the cores."""

    def __init__(self, stream: io.BufferedReader) -> None:
        tail = stream.seek(max(stream.seek(0, io.SEEK_END) - (1 << 16), 0))
        self._end = tail + len(stream.read().rstrip(b"\0"))
        stream.seek(0)
        self._file = indexed_bzip2.open(stream, parallelization=max((os.cpu_count() or 1) // 4, 1))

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
            count = int(self._file.readinto(buffer))
        except (RuntimeError, ValueError) as error:
            raise EOFError(error) from None
        # The library, too, takes a damaged stream for the file's end.
        if not count and self._file.tell_compressed() < 8 * self._end:
            raise EOFError("a stream has a damaged start")
        return count

    def close(self) -> None:
        self._file.close()
        super().close()
