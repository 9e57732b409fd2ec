"""Two commands on one folder of an object store."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support import started

import lexmill
from lexmill import UserError
from lexmill.runtime import lease, storage
from lexmill.runtime.outputs import claimed

HOLDER = """
import signal, sys, time
from lexmill.runtime import lease, storage
signal.signal(signal.SIGINT, signal.SIG_IGN)  # as in the background of a script
lease.SECONDS = 3
with lease.exclusive(sys.argv[1]):
    print("holding", flush=True)
    while True:
        time.sleep(0.1)
        storage.exists(f"{sys.argv[1]}/a")
"""


@pytest.fixture
def holder(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 3)
    with started([sys.executable, "-c", HOLDER, f"{bucket}/out"], tmp_path / "log") as run:
        run.until(lambda: "holding" in run.output)
        yield run


def test_a_second_command_is_refused_until_the_first_is_killed(bucket, holder, wiki):
    with pytest.raises(UserError, match="Another run is writing to s3://bucket/out"):
        lexmill.ingest_corpus("wikipedia", wiki, f"{bucket}/out")
    assert storage.names_in(f"{bucket}/out") == [".lock"]
    holder.process.kill()
    assert lexmill.ingest_corpus("wikipedia", wiki, f"{bucket}/out")["rows_kept"]
    assert storage.names_in(f"{bucket}/out/.lock") == []


def test_a_command_that_slept_through_its_lease_stops(bucket, holder):
    holder.process.send_signal(signal.SIGSTOP)
    with lease.exclusive(f"{bucket}/out"):
        holder.process.send_signal(signal.SIGCONT)
        assert holder.process.wait(30) == 1
        assert len(storage.names_in(f"{bucket}/out/.lock")) == 1
    assert "another took over s3://bucket/out" in holder.output


def test_of_commands_that_start_together_no_two_get_in(bucket, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 3)
    inside, seen = [], []

    def enter(number):
        for _ in range(3):
            with suppress(UserError), claimed(f"{bucket}/out", "_record.json", {}):
                inside.append(number)
                time.sleep(0.1)
                seen.append(len(inside))
                inside.remove(number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(enter, range(4)))
    enter(4)
    assert set(seen) == {1}
