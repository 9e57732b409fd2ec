"""What every request passes first: the token, the size limit, and the counts."""

import hashlib
import hmac
import ipaddress
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lexmill.serving.metrics import Metrics
from lexmill.serving.settings import TOKEN


def digest_of(token: str) -> bytes:
    """Only this travels to the replicas, since Ray stores their arguments."""
    return hashlib.sha256(token.encode()).digest() if token else b""


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def names_loopback(header: str) -> bool:
    """Whether a `Host` header does. A web page can make its own name lead to loopback."""
    return is_loopback(header if header.endswith("]") else header.rsplit(":", 1)[0])


@dataclass
class Guard:
    app: ASGIApp
    digest: bytes
    max_bytes: int
    routes: Collection[str]
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, size = time.perf_counter(), 0
        route = scope["path"] if scope["path"] in self.routes else "other"

        async def bounded() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > self.max_bytes:
                raise self._too_large()
            return message

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.seconds.labels(route).observe(time.perf_counter() - started)
            await send(message)

        app = self.app
        if route != "/health" and (refusal := self._refusal(Headers(scope=scope))):
            app = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        return await app(scope, bounded, counted)

    def _refusal(self, headers: Headers) -> HTTPException | None:
        if self.digest:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(digest_of(token.strip()), self.digest)
            if scheme.lower() != "bearer" or not is_right:
                remedy = "Send the token as `Authorization: Bearer`."
                return HTTPException(401, remedy, {"WWW-Authenticate": "Bearer"})
        elif not names_loopback(headers.get("host", "localhost")):
            return HTTPException(403, f"Without {TOKEN}, the host must be localhost or 127.0.0.1.")
        length = headers.get("content-length", "")
        return self._too_large() if length.isdecimal() and int(length) > self.max_bytes else None

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"A request may hold {self.max_bytes:,} bytes at most.")
