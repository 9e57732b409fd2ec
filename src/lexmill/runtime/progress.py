"""What a run tells its user: short lines, and bars with a rate and the time left."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from lexmill.runtime.errors import redact

log = logging.getLogger("lexmill")

# Set before the libraries load, here and in every worker. A user's own values win.
QUIET_LIBRARIES = {
    "TRANSFORMERS_VERBOSITY": "error",
    "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
    "TORCH_CPP_LOG_LEVEL": "ERROR",
    # Torch's threads spin while they wait, which is many times slower beside any busy program.
    "GOMP_SPINCOUNT": "1000",
}


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(redact(self.format(record)), file=sys.stderr)


class _WholeLines:
    """Turns a bar's redraws into lines, for job logs and pipes."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        sys.stderr.flush()


def show_progress() -> None:
    """Sends Lexmill's lines to standard error, and silences the libraries' chatter."""
    for name, value in QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    if not log.handlers:
        log.addHandler(_AboveBars())
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def quiet() -> Iterator[None]:
    """Drops this module's lines and bars inside the block."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def announced_if_slow(line: str) -> Iterator[None]:
    timer = threading.Timer(2, log.info, ["%s", line])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def bar(name: str, total: int, unit: str, done: int = 0) -> "tqdm[Any]":
    """A progress bar. Where there is no terminal, it prints a line every 20 seconds."""
    style: dict[str, Any] = {"dynamic_ncols": True}
    if not sys.stderr.isatty():
        style = {"file": _WholeLines(), "mininterval": 20, "maxinterval": 60, "delay": 5}
    return tqdm(
        desc=f"  {name}",
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        leave=False,
        smoothing=0.1,
        disable=not log.isEnabledFor(logging.INFO),
        **style,
    )
