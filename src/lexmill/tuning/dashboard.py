"""`lexmill dashboard`: optuna-dashboard on a folder's sweeps, as they run, and read-only."""

import socketserver
import threading
import time
from typing import Any
from wsgiref import simple_server

import optuna
import optuna_dashboard

from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.serving.guard import names_loopback
from lexmill.tuning.records import Records, Trial
from lexmill.tuning.sweep import SWEEPS

REFRESH_SECONDS = 1


class _Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True


class _Quiet(simple_server.WSGIRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


class _Live:
    """A WSGI app that makes the dashboard anew whenever the records have changed."""

    def __init__(self, out: str) -> None:
        self._folder, self._lock, self._read = f"{out}/{SWEEPS}", threading.Lock(), 0.0
        self.sweeps: dict[str, tuple[Records, list[Trial]]] = {}
        self._refresh()

    def __call__(self, request: dict[str, Any], respond: Any) -> Any:
        if not names_loopback(request.get("HTTP_HOST", "localhost")):
            respond("403 Forbidden", [("Content-Type", "text/plain")])
            return [b"The host must be localhost or 127.0.0.1."]
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            respond("405 Method Not Allowed", [("Content-Type", "application/json")])
            return [b'{"reason": "This dashboard only shows the sweep."}']
        with self._lock:
            if time.monotonic() > self._read + REFRESH_SECONDS:
                self._refresh()
        return self._app(request, respond)

    def _refresh(self) -> None:
        # Those already shown come first, so that a study keeps its number.
        sweeps = {}
        for name in dict.fromkeys([*self.sweeps, *storage.names_in(self._folder)]):
            folder = f"{self._folder}/{name}"
            if storage.exists(f"{folder}/sweep.json"):
                records, known = self.sweeps.get(name) or (Records.open(folder), [])
                sweeps[name] = records, records.read(known)
        if sweeps != self.sweeps:
            store = optuna.storages.InMemoryStorage()
            for records, trials in sweeps.values():
                records.study(store).add_trials(map(records.frozen, trials))
            self._app, self.sweeps = optuna_dashboard.wsgi(store), sweeps
        self._read = time.monotonic()


def serve(out: str, port: int) -> None:
    """On loopback, until it is interrupted."""
    storage.require_reachable(f"{out}/{SWEEPS}")
    live = _Live(storage.absolute(out))
    if not live.sweeps:
        raise UserError(f"{out} holds no sweep yet. Name the --out of `lexmill tune`.")
    try:
        server = simple_server.make_server("127.0.0.1", port, live, _Server, _Quiet)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {port}: {error}. Name another --port.") from None
    with server:
        log.info("The dashboard is at http://127.0.0.1:%d. Ctrl-C ends it.", server.server_port)
        server.serve_forever()
