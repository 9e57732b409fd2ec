"""Reading over a network that fails now and then: retries with backoff, from where it stopped."""

import io
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lexmill.runtime.errors import UserError

ATTEMPTS = 8
FIRST_WAIT = 0.5
"""In seconds. It doubles with each failure in a row, to about a minute in all."""


def version_of(info: dict[str, Any]) -> list[Any]:
    """What the stores tell of a file that changes when the file does."""
    keys = ("size", "ETag", "etag", "mtime", "LastModified", "Last-Modified", "updated")
    return [info.get(key) for key in keys]


def retried[T](action: Callable[[], T], name: str) -> T:
    attempt = 0
    while True:
        attempt += 1
        try:
            return action()
        except UserError:
            raise
        except Exception as error:  # each store has error types of its own
            if _is_final(error):
                raise
            if attempt == ATTEMPTS:
                cause = type(error.__cause__ or error).__name__  # its text may hold a signed URL
                raise UserError(
                    f"Reading {name} failed {ATTEMPTS} times in a row ({_status(error) or cause}). "
                    "The same command resumes the work."
                ) from None
            time.sleep(FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1.25))


def _status(error: BaseException) -> int | None:
    status = getattr(error.__cause__ or error, "status", None)
    return status if isinstance(status, int) else None


def _is_final(error: Exception) -> bool:
    """fsspec calls every HTTP failure "not found", so the cause has to decide."""
    if status := _status(error):
        return status < 500 and status not in (408, 429)
    cause = error.__cause__
    dropped = isinstance(cause, OSError) or type(cause).__module__.startswith("aiohttp")
    return isinstance(error, FileNotFoundError | PermissionError) and not dropped


class ResumingReader(io.RawIOBase):
    def __init__(self, filesystem: Any, path: str, name: str) -> None:
        self._filesystem, self._path, self._name = filesystem, path, name
        self._stream: Any = None
        self._position, self._has_failed = 0, False
        self._info = retried(lambda: filesystem.info(path), name)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._info["size"] is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position: int = offset + (0, self._position, self._info["size"])[whence]
        if position != self._position:
            self._drop()
            self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        """Fills the buffer, since callers tell a file's kind from their first read."""
        view, filled = memoryview(buffer).cast("B"), 0
        while filled < len(view):
            wanted = len(view) - filled
            if not (data := retried(lambda: self._read(wanted), self._name)):  # noqa: B023
                break
            view[filled : filled + len(data)] = data
            filled += len(data)
        return filled

    def close(self) -> None:
        self._drop()
        super().close()

    def _read(self, size: int) -> bytes:
        total = self._info["size"]
        if total is not None and self._position >= total:
            return b""
        try:
            self._stream = self._stream or self._open()
            data: bytes = self._stream.read(size)
            if not data and total is not None:
                raise ConnectionError("the reply ended early")
        except Exception:
            self._has_failed = True
            self._drop()
            raise
        self._position += len(data)
        return data

    def _open(self) -> Any:
        if self._has_failed:
            self._filesystem.invalidate_cache()
            if version_of(self._filesystem.info(self._path)) != version_of(self._info):
                raise UserError(f"{self._name} changed while it was read. Run the command again.")
        if not self._path.startswith(("http://", "https://")):
            stream = self._filesystem.open(self._path, "rb")
            stream.seek(self._position)
            return stream
        # One request for all the rest, which also works where a server knows no ranges.
        headers = {"Range": f"bytes={self._position}-", "Accept-Encoding": "identity"}
        stream = self._filesystem.open(self._path, "rb", block_size=0, size=1, headers=headers)
        surplus = 0 if stream.r.status == 206 else self._position
        while surplus:
            if not (skipped := len(stream.read(min(surplus, 1 << 20)))):
                raise ConnectionError("the reply ended early")
            surplus -= skipped
        return stream

    def _drop(self) -> None:
        with suppress(Exception):
            self._stream.close()
        self._stream = None
