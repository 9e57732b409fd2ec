"""Failures of a disk or an object store, as one kind of error whichever library met them."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from lexmill.runtime.errors import UserError, redact

_OF_DISKS = (
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
    *(errno.EACCES, errno.EPERM, errno.EROFS),
    *(errno.EIO, errno.ESTALE),
)
_STORE_CLIENTS = {"aiobotocore", "aiohttp", "azure", "botocore", "gcsfs"}


class StorageFault(OSError):
    """It is no `UserError`, since the same work may succeed another time."""

    def __str__(self) -> str:
        place = f"Cannot use {self.filename}: " if self.filename else ""
        remedy = "Once that is mended, the same command resumes the work."
        return redact(f"{place}{self.strerror}. {remedy}")


class StoreFault(StorageFault):
    """Of an object store, whose client has already tried again."""


@contextmanager
def named(uri: str = "") -> Iterator[None]:
    """Raises such a failure as a `StorageFault`, which names `uri` unless it names a file."""
    try:
        yield
    except (StorageFault, UserError, FileNotFoundError, FileExistsError):
        raise
    except Exception as error:
        for cause in (error, error.__cause__):
            if type(cause).__module__.partition(".")[0] in _STORE_CLIENTS:
                said = " ".join(str(cause).split()).rstrip(".") or type(cause).__name__
                raise StoreFault(errno.EIO, f"The store failed ({said})", uri) from error
        for number in _OF_DISKS:
            # safetensors and tokenizers raise no `OSError`, and give its number in their text.
            if getattr(error, "errno", None) == number or f"(os error {number})" in str(error):
                place = getattr(error, "filename", None) or uri
                raise StorageFault(number, os.strerror(number), place) from error
        raise
