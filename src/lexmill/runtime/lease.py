"""Keeps two commands from writing to one folder: by a lock on a disk, and elsewhere by a lease.

A lease is a file in `.lock/` that its holder keeps changing. A command writes its own and then
lists the folder, so of two that start together at least one sees the other. That needs no more of
a store than listings that show what was written, and no clocks that agree.
"""

import _thread
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import filelock

from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log

SECONDS = 30.0
"""A lease that stays the same for so long is that of a killed command."""
RENEWALS = 6
"""In that time."""


def exclusive(out: str) -> AbstractContextManager[None]:
    return _locked(out) if storage.is_local(out) else _leased(out)


def _taken(out: str) -> UserError:
    return UserError(f"Another run is writing to {out}. Wait for it, or end it.")


@contextmanager
def _locked(out: str) -> Iterator[None]:
    lock = filelock.FileLock(f"{out}/.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise _taken(out) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _leased(out: str) -> Iterator[None]:
    lease = _Lease(out)
    lease.take()
    renewing = threading.Thread(target=lease.keep, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        lease.ended.set()
        renewing.join()
        storage.taken_over.discard(out)
        with suppress(Exception):  # if the store is away, the lease lapses
            lease.drop(lease.name)
        if lease.is_lost:
            raise UserError(
                f"This run stalled for so long that another took over {out}. Once that has ended, "
                "the same command resumes the work."
            ) from None


class _Lease:
    def __init__(self, out: str) -> None:
        self.name, self.ended, self.is_lost = uuid.uuid4().hex, threading.Event(), False
        self._out, self._owner, self._renewed = out, threading.current_thread(), 0.0
        self._filesystem, self._folder = storage.locate(f"{out}/.lock")

    def take(self) -> None:
        stale = self._others()
        deadline = time.monotonic() + SECONDS
        if stale:
            log.info("Waiting up to %d s to see whether another run is still writing", SECONDS)
        while stale and time.monotonic() < deadline:
            time.sleep(SECONDS / RENEWALS / 5)
            before, stale = stale, self._others()
            if stale.items() - before.items():
                raise _taken(self._out)
        self._renew()
        if self._others().items() - stale.items():
            self.drop(self.name)
            raise _taken(self._out)
        for name in stale:
            self.drop(name)

    def keep(self) -> None:
        """Renews the lease. If it has gone to another, interrupts the work."""
        while not (self.is_lost or self.ended.wait(SECONDS / RENEWALS)):
            with suppress(Exception):  # the store is away, and has error types of its own
                self.is_lost = not self._still_held()
        if self.is_lost and not self.ended.is_set():
            storage.taken_over.add(self._out)
            # A shell starts a command in the background with SIGINT ignored.
            is_heard = callable(signal.getsignal(signal.SIGINT))
            if self._owner is threading.main_thread():
                _thread.interrupt_main(signal.SIGINT if is_heard else signal.SIGTERM)

    def drop(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._filesystem.rm_file(f"{self._folder}/{name}")

    def _still_held(self) -> bool:
        # The wall clock, since the other stands still while a laptop sleeps.
        has_lapsed = time.time() - self._renewed > SECONDS / 2
        if has_lapsed and not storage.exists(f"{self._out}/.lock/{self.name}"):
            return False
        self._renew()
        return not (has_lapsed and self._others())

    def _renew(self) -> None:
        started = time.time()
        self._filesystem.makedirs(self._folder, exist_ok=True)
        self._filesystem.pipe_file(f"{self._folder}/{self.name}", uuid.uuid4().hex.encode())
        self._renewed = started

    def _others(self) -> dict[str, bytes]:
        found = {}
        for name in set(storage.names_in(f"{self._out}/.lock")) - {self.name}:
            with suppress(FileNotFoundError):
                found[name] = storage.read_bytes(f"{self._out}/.lock/{name}")
        return found
