"""The connection to Ray: the cluster of the job or at `RAY_ADDRESS`, else an embedded one.

Ray starts only when a step asks for it. The embedded Ray contacts nothing outside the machine and
listens on loopback alone.
"""

import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal
from unittest.mock import DEFAULT, patch

from lexmill.runtime import profiles, resources, sampling, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import QUIET_LIBRARIES, log

RayUse = Literal["auto", "always", "never"]

# A head hands these to its jobs: the user's real home, and the folder that it was started in.
USER_HOME = "LEXMILL_USER_HOME"
HEAD_FOLDER = "LEXMILL_HEAD_FOLDER"

STOP_SECONDS = 120
"""Between a job's SIGTERM and its SIGKILL, to save a checkpoint."""
NODE_VARIABLES = {
    "RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # a head would still report that reporting is off
}
# With Ray's own values, a task on a machine that has vanished is waited for 7 minutes.
KEEPALIVE = {
    "RAY_grpc_client_keepalive_time_ms": "10000",
    "RAY_grpc_client_keepalive_timeout_ms": "30000",
}
_LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # the node then takes 127.0.0.1 as its address
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


@dataclass
class _Session:
    use: RayUse
    variables: dict[str, str]
    connected: bool = False
    has_data: bool = False
    embedded: bool = False
    slots: int = 0
    cleanup: ExitStack = field(default_factory=ExitStack)


_sessions: list[_Session] = []
_shared: dict[str, set[str]] = {}
"""The files that every node must see, and the nodes that were found to."""


@contextmanager
def session(use: RayUse = "auto", variables: dict[str, str] | None = None) -> Iterator[None]:
    """Lets the steps inside use Ray, and ends a Ray that they started.

    Its workers get the environment `variables`.
    """
    _sessions.append(_Session(use, variables or {}))
    try:
        with _sessions[-1].cleanup:
            yield
    finally:
        _sessions.pop()


@contextmanager
def trial(slots: int, *, embedded: bool) -> Iterator[None]:
    """The session of a sweep's trial. Its trainings alone use Ray, and with no `slots` not they.

    The trials have so many training workers between them. Data steps would wait for cores that
    those hold.
    """
    with session("auto" if slots else "never"):
        _sessions[-1].slots, _sessions[-1].embedded = slots, embedded
        yield


@contextmanager
def sharing(uri: str) -> Iterator[None]:
    """Refuses, inside the block, a cluster in which some node does not see this file."""
    _shared[uri] = set()
    try:
        yield
    finally:
        del _shared[uri]


def trial_slots() -> int:
    return _sessions[-1].slots if _sessions else 0


def is_ruled_out() -> bool:
    return not _sessions or _sessions[-1].use == "never"


def wanted(*, large: bool, data: bool = True) -> bool:
    """Whether a piece of work should run on Ray. If so, Ray is connected on return.

    Without `data`, the session does not get ready for Ray Data.
    """
    if sampling.current:
        sampling.current.spreads = True
    if sampling.current or is_ruled_out() or trial_slots():
        return False
    current = _sessions[-1]
    is_needed = large or current.use == "always"
    if not (is_needed or (has_cluster() and not current.embedded)):
        return False
    if not current.connected:
        current.embedded = not has_cluster()
        _connect(current.cleanup, current.variables)
        current.connected = True
    if not is_needed and resources.is_like_a_laptop():
        return False
    if data and not current.has_data:
        _start_ray_data(current.embedded)
        current.has_data = True
    if not current.embedded:
        _require_shared()
    return True


def is_embedded() -> bool:
    return any(session.embedded for session in _sessions)


def before_leaving(action: Callable[[], object]) -> None:
    """Runs `action` at the end of the session, while Ray is still there."""
    _sessions[-1].cleanup.callback(action)


def local_gpus() -> int:
    import torch

    return torch.cuda.device_count()


def restore_home() -> None:
    """Inside a job on one of our heads, makes `~` the user's home again."""
    if USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[USER_HOME]


def use_all_cores() -> None:
    """Ray gives a job's own process one thread. Call this before torch is imported."""
    job = os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR")
    if job and "OMP_NUM_THREADS" not in job and os.environ.get("OMP_NUM_THREADS") == "1":
        del os.environ["OMP_NUM_THREADS"]


def durable(out: str) -> str:
    """Where a run's folder really goes. Ray deletes a job's `--working-dir`, so not in there."""
    path = storage.absolute(out)
    if not storage.is_uploaded(path):
        return path
    if HEAD_FOLDER not in os.environ:
        raise UserError(
            f"--out {out} lies in the job's working directory, which Ray deletes. "
            "Give an absolute path or a URL."
        )
    return os.path.join(os.environ[HEAD_FOLDER], os.path.relpath(path))


def node_environment(*, loopback_only: bool) -> dict[str, str]:
    """What every node that Lexmill starts runs with."""
    # A job's `python` must be ours, and the virtual environment may not be active.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    common = NODE_VARIABLES | {"PATH": path, "RAY_AUTH_MODE": "token"}
    keepalive = {name: os.environ.get(name, value) for name, value in KEEPALIVE.items()}
    return common | (_LOOPBACK_ONLY if loopback_only else keepalive)


@contextmanager
def private_home() -> Iterator[Path]:
    """A home folder in which a Ray head learns that it is on no cloud.

    Without this file a head asks the metadata addresses of three clouds, even with usage
    statistics and the dashboard off.
    """
    # Short, because Ray's socket paths lie under it and may not pass 107 bytes.
    folder = Path(tempfile.mkdtemp(prefix="lexmill-", dir="/tmp"))
    (folder / profiles.ON_THE_HEAD).write_text("provider: {type: local}\n")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def has_cluster() -> bool:
    address = os.environ.get("RAY_ADDRESS", "local")
    return address not in ("", "local") or ("ray" in sys.modules and _is_initialised())


def _require_shared() -> None:
    for uri, asked in _shared.items():
        for node, (address, cause) in resources.ask_nodes(partial(_sees, uri), asked).items():
            if cause:
                raise UserError(
                    f"The node {address} does not see --out {uri.rpartition('/')[0]} ({cause}). "
                    "Name a folder that all nodes mount, or a URL such as s3:// that all have "
                    "credentials for."
                )
            asked.add(node)


def _sees(uri: str) -> str:
    """Why this node cannot read the file, if it cannot."""
    try:
        storage.read_bytes(uri)
    except Exception as error:  # each store has error types of its own
        return type(error).__name__
    return ""


def _is_initialised() -> bool:
    import ray

    return bool(ray.is_initialized())


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    """Sets variables inside the block."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _muted() -> Iterator[None]:
    """Drops what Ray's C++ side prints while it starts. A failure still raises."""
    with ExitStack() as undo, open(os.devnull, "w") as nowhere:
        for descriptor in (1, 2):
            undo.callback(os.close, saved := os.dup(descriptor))
            undo.callback(os.dup2, saved, descriptor)
            os.dup2(nowhere.fileno(), descriptor)
        yield


def _connect(cleanup: ExitStack, own: dict[str, str]) -> None:
    variables = {name: os.environ.get(name, value) for name, value in QUIET_LIBRARIES.items()} | own
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    log.info("  %s", "joining the Ray cluster" if has_cluster() else "starting Ray on this machine")
    # Ray's C++ side writes mere warnings as errors, straight to the terminal.
    level = {"RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")}
    if has_cluster():
        variables |= (groups := resources.autoscaling())
        cleanup.enter_context(environment(groups))
    on_termination = signal.getsignal(signal.SIGTERM)
    with environment(level), _muted():
        if not has_cluster():
            _start_embedded(cleanup, variables, options)
        elif not _is_initialised():
            _join(cleanup, variables, options)
    if callable(on_termination) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_termination)  # Ray's own handler prints a crash report


def _join(cleanup: ExitStack, variables: dict[str, str], options: dict[str, Any]) -> None:
    import ray

    address = os.environ["RAY_ADDRESS"]
    if "://" in address:
        raise UserError(
            f"RAY_ADDRESS={storage.redact(address)} is an address to submit jobs to. Use "
            "`ray job submit`, set the head's HOST:PORT, or unset it to run on this machine."
        )
    home = {"HOME": os.environ[USER_HOME]} if USER_HOME in os.environ else {}
    cleanup.callback(ray.shutdown)
    with environment({"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}):
        try:
            ray.init(runtime_env={"env_vars": variables | home}, **options)
        except ConnectionError as error:
            raise UserError(f"No Ray cluster answers at RAY_ADDRESS={address}: {error}") from None


def _start_embedded(cleanup: ExitStack, variables: dict[str, str], options: dict[str, Any]) -> None:
    home = cleanup.enter_context(private_home())
    token = home / "auth_token"
    token.write_text(os.urandom(32).hex())
    own = {"RAY_AUTH_TOKEN_PATH": str(token), "RAY_TMPDIR": str(home)}
    # Ray ends a worker that idles for a second, and the next step would import everything again.
    own["RAY_idle_worker_killing_time_threshold_ms"] = "30000"
    # Workers that start ahead of time lack our environment, and so would never be used.
    own |= {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
    own["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = "0.5"
    cleanup.enter_context(environment(node_environment(loopback_only=True) | own))

    import ray

    # Both are read once, and the program may have imported or used Ray before.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()

    worker_environment = {"env_vars": variables | {"HOME": str(Path.home())}}
    cleanup.callback(ray.shutdown, wait_for_processes=True)
    # One machine needs no dashboard, autoscaler or log forwarder. `ray.init` has no switch for
    # them, and they add over 2 seconds to its start and end.
    unused = ("start_api_server", "start_monitor", "start_log_monitor")
    left_out = patch.multiple(ray._private.node.Node, **dict.fromkeys(unused, DEFAULT))
    with environment({"HOME": str(home)}), left_out:
        ray.init("local", include_dashboard=False, runtime_env=worker_environment, **options)


def _start_ray_data(embedded: bool) -> None:
    import ray

    # Workers would start only after Ray Data's own helpers, with the cores idle meanwhile.
    for _ in range(resources.cores() * embedded):
        ray.remote(_set_up_ray_data).remote()
    _set_up_ray_data()


def _set_up_ray_data() -> None:
    import ray.data
    from ray.data._internal.execution import metadata_fetcher, streaming_executor_state

    # At its own pace, Ray Data hands on only ten blocks of a file each second.
    streaming_executor_state.WAIT_FOR_TASK_COMPLETION_TIMEOUT_S = 0.02
    metadata_fetcher._PREFETCH_ON_THREAD = False
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.raise_original_map_exception = True
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
