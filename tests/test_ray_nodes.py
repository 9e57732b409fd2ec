"""The embedded Ray and the head of cluster/start.sh: private, on loopback, and gone afterwards."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import (
    LEXMILL,
    ROOT,
    as_words,
    isolation,
    listening,
    refusals,
    started,
    titles,
    wait_for,
)

pytestmark = pytest.mark.ray

BIN = Path(sys.executable).parent


def test_the_watcher_refuses_and_records(watched):
    environment, log = watched
    event = "import sys; sys.audit('socket.connect', None, ('192.0.2.1', 80))"  # no socket is made
    assert subprocess.run(
        [sys.executable, "-c", event], env=environment, capture_output=True
    ).returncode
    assert len(refusals(log)) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_embedded_ray_stays_on_loopback_and_ends_at_ctrl_c(watched, bert, tmp_path):
    environment, log = watched
    out = tmp_path / "out"
    settings = {
        "model": bert,
        "ray": "always",
        "train.workers": 2,
        "train.checkpoint_steps": 5,
        "train.epochs": 999,
    }
    run = [*isolation(), *LEXMILL, "run", "finetune", *as_words(settings), "--out", out]
    homes = set(Path("/tmp").glob("lexmill-*"))
    with started(run, tmp_path / "log", env=environment) as job:
        job.until(lambda: list(out.glob("steps/train-*/checkpoints/*/state.json")))
        assert listening([psutil.Process(job.process.pid), *job.alive()]) == {"127.0.0.1"}
        os.killpg(job.process.pid, signal.SIGINT)  # as a terminal does
        assert job.process.wait(60) == 130
        wait_for(lambda: not job.alive(), seconds=10)
        assert job.output.endswith("Stopped. The same command resumes the work.\n")
        assert "Traceback" not in job.output
    assert "default_worker.py" in log.read_text()
    assert "dashboard.py" not in log.read_text()  # it would ask for the cloud's metadata
    assert refusals(log) == []
    assert set(Path("/tmp").glob("lexmill-*")) <= homes


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_no_process_outlives_a_run(watched, tmp_path, ending):
    program = f"""
import os, sys, time
import ray  # imported early, as a user's program might
from lexmill.runtime import cluster
with cluster.session("always"):
    cluster.wanted(large=True)
    print("node", ray.util.get_node_ip_address(), flush=True)
    time.sleep(0.5)
    {ending}
"""
    with started(
        [*isolation(), sys.executable, "-c", program], tmp_path / "log", env=watched[0]
    ) as job:
        job.until(lambda: job.process.poll() is not None)
        assert "node 127.0.0.1" in job.output
        assert len(job.family) > 3
        # After SIGKILL, a worker that was just starting looks for its node for half a minute, and
        # Ray's two agents spend a minute trying to report it. Then they end too.
        if "kill" in ending:
            wait_for(lambda: all("Agent" in title for title in titles(job.alive())), seconds=55)
        wait_for(lambda: len(job.alive()) <= 2 * ("kill" in ending), seconds=15)
    assert refusals(watched[1]) == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_jobs_are_submitted_to_a_real_head(watched, toy, tmp_path):
    environment, log = watched
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / "jobs", checkout / "jobs")
    shutil.copytree(ROOT / "src/lexmill/recipes/argctrl/sample", checkout / "dumps")
    (checkout / ".gitignore").write_text("runs/\n")
    start = [*isolation(), ROOT / "cluster/start.sh", "head"]
    options = {"env": environment | {"PYTHON": sys.executable}, "cwd": checkout}
    with started(start, tmp_path / "log", **options) as head:
        head.until(lambda: "Ray runtime started" in head.output)
        assert listening(head.alive()) == {"127.0.0.1"}
        beside = ["nsenter", f"--net=/proc/{head.process.pid}/ns/net"] if isolation() else []
        # Ray's own client works out this machine's address unless told not to.
        options["env"] |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

        def submit(*words):
            submission = [*beside, BIN / "ray", "job", "submit", *words]
            return subprocess.run(
                submission, capture_output=True, text=True, timeout=400, **options
            )

        done = submit(
            "--", "lexmill", "ingest", "reddit", "dumps/RC_sample.zst", "--out=runs/posts"
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "joining the Ray cluster" in done.stdout
        assert json.loads((checkout / "runs/posts/_manifest.json").read_text())["rows_kept"] > 0

        # The uploaded folder is thrown away, so the result must land beside the head.
        words = [*as_words(toy), "data.train=dumps", "ray=never", "--out", "runs/uploaded"]
        done = submit("--working-dir", ".", "--", "python", "jobs/argctrl.py", *words)
        assert done.returncode == 0, done.stdout + done.stderr
        assert (checkout / "runs/uploaded/model/model.safetensors").exists()

        failed = submit("jobs/argctrl.py", "train.epoch=1")
        assert (failed.returncode, "Did you mean" in failed.stdout) == (1, True)
        head.look()
        head.process.terminate()
        head.process.wait(60)
        wait_for(lambda: not head.alive(), seconds=15)
    assert "dashboard.py" in log.read_text()  # so the watcher saw the process that would ask
    assert refusals(log) == []
    assert not list(Path(environment["RAY_TMPDIR"]).rglob("ray_current_cluster"))
