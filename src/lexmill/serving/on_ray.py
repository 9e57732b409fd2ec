"""Runs the service on Ray Serve, and the parts of its index on actors."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import ray
from ray import serve
from ray.serve.config import BackpressureConfig

from lexmill.runtime import cluster, resources
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.serving import guard
from lexmill.serving.metrics import Metrics, Snapshot, exposition
from lexmill.serving.settings import TOKEN, Serving

Load = Callable[[Any], Any]
"""Makes the backend, given an index's `Ask` or None."""

POST_SECONDS = 2
_APP = "lexmill"
# Beyond its queue, a replica takes so many requests, to refuse them or to show its health.
_SPARE_REQUESTS = 64
# Our handlers never block, so they can share Serve's own event loops.
_FAST = {
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_USE_GRPC_BY_DEFAULT": "1",
}
# Serve gives its proxy three times 5 seconds to start, which is too little on a busy machine.
_PATIENT = {"RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "20"}


class _Board:
    """An actor on which each replica posts its counts."""

    def __init__(self) -> None:
        self._posts: dict[str, tuple[float, Snapshot]] = {}

    def post(self, replica: str, snapshot: Snapshot) -> dict[str, Snapshot]:
        now = time.monotonic()
        self._posts[replica] = now, snapshot
        self._posts = {name: post for name, post in self._posts.items() if now - post[0] < 60}
        return {name: own for name, (_, own) in self._posts.items()}


@serve.ingress()
class _Replica:
    def __init__(
        self, load: Load, settings: Serving, digest: bytes, board: Any, shelves: Sequence[Any]
    ) -> None:
        from lexmill.serving.app import make_app, warm_up

        _mend_ports()
        backend = load(partial(_ask, shelves) if shelves else None)
        warm_up(backend)
        self._board, self._metrics = board, Metrics()
        self._name = serve.get_replica_context().replica_id.unique_id
        self._app = make_app(backend, settings, digest, self._metrics, self._report)
        self._posting = asyncio.create_task(self._keep_posting())

    def __serve_build_asgi_app__(self) -> Any:
        return self._app

    async def _report(self) -> bytes:
        return exposition(await self._board.post.remote(self._name, self._metrics.snapshot()))

    async def _keep_posting(self) -> None:
        while True:
            self._board.post.remote(self._name, self._metrics.snapshot())
            await asyncio.sleep(POST_SECONDS)


def run(load: Load, settings: Serving) -> NoReturn:
    """Serves until it is interrupted."""
    host, digest = settings.host, guard.digest_of(os.environ.get(TOKEN, "").strip())
    if not (digest or guard.is_loopback(host)):
        raise UserError(f"Others could reach {host}. Set {TOKEN} to a secret that they must send.")
    _require_port(settings)
    is_direct = settings.replicas == 1 and not cluster.has_cluster()
    variables = _FAST | _PATIENT | (_direct(settings.port) if is_direct else {})
    with cluster.session("always", variables):
        cluster.wanted(large=True, data=False)
        logging.getLogger("ray.serve").disabled = True
        if serve.context._get_global_client(raise_if_no_controller_running=False):
            raise UserError(
                "Ray Serve runs on this cluster already, with an address of its own. End it with "
                "`serve shutdown`, or unset RAY_ADDRESS to serve from this machine."
            )
        # Either lets the requests in hand finish. An embedded Serve then ends with its Ray.
        end = partial(serve.delete, _APP) if cluster.is_embedded() else serve.shutdown
        quiet = {"log_level": "WARNING", "enable_access_log": False}
        address = {"host": host, "port": 0 if is_direct else settings.port}
        serve.start(proxy_location="HeadOnly", http_options=address, logging_config=quiet)
        cluster.before_leaving(end)
        try:
            serve.run(_application(load, settings, digest), name=_APP, logging_config=quiet)
        except RuntimeError as error:
            if "UserError: " not in str(error):
                raise
            raise UserError(str(error).rpartition("UserError: ")[2].splitlines()[0]) from None
        shown = f"[{host}]" if ":" in host else host
        log.info("Serving at http://%s:%d. Ctrl-C ends it.", shown, settings.port)
        while True:
            time.sleep(3600)


def application(load: Load, settings: Serving) -> Any:
    """For a Serve config, which says where to listen. The task that builds it ends at once."""
    if not (digest := guard.digest_of(os.environ.get(TOKEN, "").strip())):
        raise UserError(f"Others could reach this service. Set {TOKEN} on the cluster's nodes.")
    with cluster.environment(resources.autoscaling()):  # the workers may not have joined yet
        return _application(load, settings, digest, outlives=True)


def _direct(port: int) -> dict[str, str]:
    """Makes a lone replica listen on the port itself. Serve's proxy costs 5 ms of CPU a request."""
    return {
        "RAY_SERVE_ENABLE_DIRECT_INGRESS": "1",
        "RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT": str(port),
        "RAY_SERVE_DIRECT_INGRESS_MAX_HTTP_PORT": str(port + 1),
        "RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S": "0",
        "RAY_SERVE_PORT_QUARANTINE_S": "0",  # the next replica needs it
    }


def _application(load: Load, settings: Serving, digest: bytes, *, outlives: bool = False) -> Any:
    from lexmill.retrieval.parts import Shelf

    def helper(kind: type, name: str) -> Any:
        own = {"name": f"{_APP}-{name}", "lifetime": "detached", "get_if_exists": True}
        lasting = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=3)(kind)
        return lasting.options(**own if outlives else {}).remote()

    shelves = [helper(Shelf, f"shelf-{n}") for n in range(settings.actors)]
    deployment = serve.deployment(
        _Replica,
        name="replica",
        num_replicas=settings.replicas,
        ray_actor_options=resources.for_replicas(settings.replicas),
        max_ongoing_requests=settings.queue + _SPARE_REQUESTS,
        max_queued_requests=settings.queue,
        backpressure_config=BackpressureConfig(status_code=429, retry_after_s=1),
        health_check_period_s=1,
        graceful_shutdown_wait_loop_s=0.1,
        max_constructor_retry_count=3,
    )
    return deployment.bind(load, settings, digest, helper(_Board, "board"), shelves)


def _mend_ports() -> None:
    """Changes how Ray opens a replica's two ports, which it does once the replica is made."""
    from ray._common import network_utils, tls_utils
    from ray.serve._private import http_util, replica

    # The one for gRPC would be on every interface.
    address = network_utils.build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda own, _: tls_utils.add_port_to_grpc_server(own, address)
    # The one for HTTP would stay taken for a minute after the last replica's end.
    replica.start_asgi_http_server = lambda *arguments, **options: http_util.start_asgi_http_server(
        *arguments, **options | {"enable_so_reuseport": True}
    )


def _ask(shelves: Sequence[Any], root: str, parts: Sequence[Any], *question: Any) -> list[Any]:
    """As `Shelf.ask`, with the parts dealt over the actors. The answers come in any order."""
    asked = [
        shelf.ask.remote(root, parts[n :: len(shelves)], *question)
        for n, shelf in enumerate(shelves)
    ]
    return [answer for own in ray.get(asked) for answer in own]


def _require_port(settings: Serving) -> None:
    """Ray Serve would retry for a minute."""
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise UserError(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}."
        ) from None
