"""Claims the folder that a command writes to."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, read_versioned, write_versioned


@contextmanager
def claimed(out: str, record: str, first: Facts) -> Iterator[None]:
    """Makes sure that a command overwrites nothing but its own earlier results.

    The file `record` marks the folder as the command's, and starts out holding `first`.
    """
    shown = storage.redact(out)
    if storage.exists(f"{out}/{record}"):
        read_versioned(f"{out}/{record}")
    elif any(not name.startswith(".") for name in storage.names_in(out)):
        raise UserError(
            f"--out {shown} holds files that this command did not write. Name a new folder."
        )
    else:
        try:
            write_versioned(f"{out}/{record}", first)
        except OSError as error:
            raise UserError(f"Cannot write to --out {shown}: {error.strerror or error}.") from None
    if not storage.is_local(out):
        yield
        return
    lock = filelock.FileLock(f"{out}/.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another run is writing to {shown}. Wait for it, or end it.") from None
    try:
        yield
    finally:
        lock.release()
