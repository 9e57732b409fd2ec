"""What several test files share."""

import ipaddress
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import pytest
import yaml

from lexmill.curate.sentences import split_sentences
from lexmill.runtime import reading, tables
from lexmill.runtime.steps import Plan, step

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("LEXMILL_TEST_DATA", ROOT.parent / "shared/data"))
LEXMILL = [sys.executable, "-m", "lexmill"]

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="LEXMILL_TEST_DATA names no folder")


@cache
def sample_sentences():
    files = sorted((ROOT / "examples/argctrl_sample").glob("*.yaml"))
    pages = [page for file in files for page in yaml.safe_load(file.read_text())["pages"]]
    return [s for page in pages for text in page["paragraphs"] for s in split_sentences(text)]


def write(path, content):
    """An input file with this text or these bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return reading.one_file(str(path))


def table_of(plan: Plan, name, rows):
    import pyarrow as pa

    @step(version=1)
    def given_rows(here, rows):
        return tables.write_table(here, pa.Table.from_pylist(rows).schema, rows)

    return plan.add(name, given_rows, rows)


def as_words(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def wait_for(condition, seconds=360):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return result


@cache
def isolation():
    """The words that put a command in a network with only loopback; none where that is refused."""
    words = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    with suppress(OSError):
        if subprocess.run([*words, "true"], capture_output=True).returncode == 0:
            return words
    return []


class Started:
    """A command, its output, and every process that has been seen under it."""

    def __init__(self, command, log, **options):
        self.log = log
        with open(log, "w") as stream:
            self.process = subprocess.Popen(
                command, stdout=stream, stderr=stream, start_new_session=True, **options
            )
        self.family = set()

    @property
    def output(self):
        return self.log.read_text()

    def look(self):
        with suppress(psutil.Error):
            self.family |= set(psutil.Process(self.process.pid).children(recursive=True))

    def alive(self):
        living = []
        for member in self.family:
            with suppress(psutil.Error):
                if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    living.append(member)
        return living

    def until(self, condition):
        def met():
            self.look()
            ended = self.process.poll() is not None
            result = condition()
            assert result or not ended, self.output
            return result

        return wait_for(met)


@contextmanager
def started(command, log, **options):
    run = Started(command, log, **options)
    try:
        yield run
    finally:
        run.look()
        run.process.kill()
        run.process.wait()
        for member in run.alive():
            with suppress(psutil.Error):
                member.kill()


def refusals(log):
    return [line for line in log.read_text().splitlines() if line.startswith("refused")]


def titles(processes):
    for process in processes:
        with suppress(psutil.Error):
            yield " ".join(process.cmdline())


def listening(processes):
    """The addresses on which any of the processes listens, read from their own network's tables."""
    found = set()
    for process in processes:
        with suppress(OSError):
            sockets = {os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()}
            for table in ("tcp", "tcp6"):
                for line in Path(f"/proc/{process.pid}/net/{table}").read_text().splitlines()[1:]:
                    _, local, _, state, *_, inode = line.split()[:10]
                    if state == "0A" and f"socket:[{inode}]" in sockets:
                        packed = bytes.fromhex(local.partition(":")[0])
                        words = (packed[n : n + 4][::-1] for n in range(0, len(packed), 4))
                        address = ipaddress.ip_address(b"".join(words))
                        found.add(str(getattr(address, "ipv4_mapped", None) or address))
    return found
