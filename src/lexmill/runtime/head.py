"""Starts a Ray head or worker node in the foreground, with Lexmill's safe defaults.

Run through `cluster/start.sh`. Ctrl-C or SIGTERM ends the node and all that it started.
"""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from lexmill.runtime import cluster

_RAY = [sys.executable, "-m", "ray.scripts.scripts"]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="cluster/start.sh", epilog="Other options go to `ray start`.", allow_abbrev=False
    )
    parser.add_argument("role", choices=["head", "worker"])
    parser.add_argument("--host", help="this machine's address, if other machines are to join")
    parser.add_argument("--address", metavar="HOST:PORT", help="the head that a worker joins")
    arguments, options = parser.parse_known_args()
    if arguments.role == "worker" and not (arguments.address and arguments.host):
        parser.error("a worker needs --address of the head, and its own --host")

    environment = os.environ | cluster.node_environment(loopback_only=not arguments.host)
    options += [f"--node-ip-address={arguments.host}"] if arguments.host else []
    if arguments.role == "worker":
        return _run([f"--address={arguments.address}", *options], environment)

    # The token lies where `ray job submit` looks for it.
    generate = [*_RAY, "get-auth-token", "--generate"]
    subprocess.run(generate, env=environment, stdout=subprocess.DEVNULL, check=True)
    with cluster.private_home() as home:
        environment.setdefault("RAY_AUTH_TOKEN_PATH", str(Path.home() / ".ray/auth_token"))
        environment |= {
            "HOME": str(home),
            cluster.USER_HOME: str(Path.home()),
            cluster.HEAD_FOLDER: os.getcwd(),
        }
        return _run_head(["--head", "--dashboard-host=127.0.0.1", *options], environment)


def _run_head(options: list[str], environment: dict[str, str]) -> int:
    from ray._common.utils import get_ray_address_file

    marker = Path(get_ray_address_file(None))
    was_there = marker.exists()
    try:
        return _run(options, environment)
    finally:
        if not was_there:  # Ray leaves it, and a later `ray.init()` would look for this head
            marker.unlink(missing_ok=True)


def _run(options: list[str], environment: dict[str, str]) -> int:
    node = subprocess.Popen([*_RAY, "start", "--block", *options], env=environment)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: node.terminate())
    return node.wait()


if __name__ == "__main__":
    sys.exit(main())
