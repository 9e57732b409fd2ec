"""SIGTERM as a request: training ends its step, saves, and only then stops."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

asked = threading.Event()
"""Whether this process should save and stop."""


class Stopped(Exception):
    """Training was asked to stop, and has saved a checkpoint."""


def listen() -> None:
    """For a process that does nothing but train. Call on its main thread."""
    signal.signal(signal.SIGTERM, lambda *_: asked.set())


@contextmanager
def listening() -> Iterator[None]:
    """Holds back the first SIGTERM, and passes it on at the end. A second one acts at once."""
    before = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread() or before is None:
        yield
        return

    def hold_back(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGTERM, before)

    signal.signal(signal.SIGTERM, hold_back)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
        if asked.is_set():
            asked.clear()
            signal.raise_signal(signal.SIGTERM)
