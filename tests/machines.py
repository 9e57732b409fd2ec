"""Several machines on this one. Each has a network, a /tmp and processes of its own.

They are joined by a bridge that leads nowhere else, and have only this checkout and its packages in
common, as they would have an image.
"""

import ctypes
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import psutil
from support import ROOT, started, wait_for

HUB, HEAD = "10.87.0.254", "10.87.0.1"
SECRET = "s3cret-that-no-log-may-hold"
_UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_BOOT = """
until ip link set eth0 up 2>/dev/null; do sleep 0.05; done
ip link set lo up && ip address add "$0/24" dev eth0 &&
mount -t tmpfs tmpfs /tmp && mount -t tmpfs tmpfs /dev/shm && mkdir -p /tmp/home "$PWD" &&
mount --no-canonicalize --bind /proc/self/cwd "$PWD" && "$@"  # the checkout may lie in /tmp
"""


@cache
def can_be_made():
    pair = ["ip", "link", "add", "v0", "type", "veth", "peer", "name", "v1"]
    try:
        return subprocess.run([*_UNSHARE, *pair], capture_output=True).returncode == 0
    except OSError:
        return False


class Network(ExitStack):
    """The bridge, and on it an S3 server with a bucket."""

    def __init__(self, logs):
        super().__init__()
        self.logs, self.machines = logs, {}
        self.environment = os.environ | {
            "HOME": "/tmp/home",
            "PYTHON": sys.executable,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": f"ray-{SECRET}",
            "AWS_ENDPOINT_URL": f"http://{HUB}:9000",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "LEXMILL_TOKEN": f"serve-{SECRET}",
            # So that a dead node is known as one in seconds, and not in half a minute.
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_failure_threshold": "3",
            "RAY_health_check_timeout_ms": "5000",
            "RAY_grpc_client_keepalive_time_ms": "2000",
            "RAY_grpc_client_keepalive_timeout_ms": "8000",
            "RAY_enable_worker_prestart": "0",
            "RAY_idle_worker_killing_time_threshold_ms": "60000",
        }

    def open(self):
        import boto3

        # Without a hardware address of its own, it takes a port's, and loses that with the machine.
        bridge = "ip link add br0 address 02:00:00:00:00:01 type bridge"
        bridge += f" && ip address add {HUB}/24 dev br0"
        script = f'{bridge} && ip link set br0 up && ip link set lo up && exec "$@"'
        server = [sys.executable, "-m", "moto.server", "-H", HUB, "-p", "9000"]
        command = ["unshare", "--net", "sh", "-c", script, "sh", *server]
        self._hub = self.enter_context(started(command, self.logs / "s3.log"))
        self._hub.until(lambda: "Running on" in self._hub.output)
        self._thread = self.enter_context(ThreadPoolExecutor(1, initializer=self._enter))
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
        self._s3 = boto3.client("s3", "us-east-1", endpoint_url=f"http://{HUB}:9000", **keys)
        self.s3("create_bucket")

    def inside(self, function, *arguments, **options):
        """Calls it on a thread that is on the bridge."""
        return self._thread.submit(function, *arguments, **options).result()

    def s3(self, action, **options):
        return self.inside(getattr(self._s3, action), Bucket="bucket", **options)

    def keys(self, prefix=""):
        time.sleep(0.3)  # a test that polls would starve the server
        return [own["Key"] for own in self.s3("list_objects_v2", Prefix=prefix).get("Contents", ())]

    def read(self, key):
        return self.s3("get_object", Key=key)["Body"].read()

    def upload(self, folder, prefix):
        for path in Path(folder).iterdir():
            self.s3("put_object", Key=f"{prefix}/{path.name}", Body=path.read_bytes())
        return f"s3://bucket/{prefix}"

    def boot(self, address, role, *options):
        node = [ROOT / "cluster/start.sh", role, "--host", address, *options]
        command = [
            *_UNSHARE,
            "sh",
            "-c",
            _BOOT,
            address,
            *node,
            f"--object-store-memory={200 << 20}",
        ]
        log = self.logs / f"{address}.log"
        machine = self.enter_context(started(command, log, env=self.environment, cwd=ROOT))
        (machine.init,) = wait_for(psutil.Process(machine.process.pid).children)
        name = f"v{len(self.machines)}"
        wire = f"ip link add {name} type veth peer name eth0 netns {machine.init.pid}"
        script = f"{wire} && ip link set {name} master br0 up"
        self.inside(subprocess.run, script, shell=True, check=True)
        self.machines[address] = machine
        return machine

    def on(self, address, *command):
        """The words that run a command on a machine, in the checkout."""
        there = ["--net", "--mount", "--pid", f"--wd={ROOT}"]
        return ["nsenter", f"--target={self.machines[address].init.pid}", *there, *command]

    def processes(self, address):
        return self.machines[address].init.children(recursive=True)

    def pull_plug(self, address):
        """Its peers hear nothing more of it, not even that its connections have closed."""
        subprocess.run(self.on(address, "ip", "link", "set", "eth0", "down"), check=True)
        self.machines[address].init.kill()

    def _enter(self):
        with open(f"/proc/{self._hub.process.pid}/ns/net") as network:
            assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
