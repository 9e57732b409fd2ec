"""The routes of the service, for a linker or for any trained model. It knows nothing of Ray."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST

from lexmill.inference.applied import Applied
from lexmill.linking.linker import Linker
from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import override
from lexmill.serving import schemas
from lexmill.serving.batcher import Batcher, FullError, Work
from lexmill.serving.guard import Guard
from lexmill.serving.metrics import Metrics
from lexmill.serving.settings import Serving

Backend = Linker | Applied
SHORT_CHARS = 300

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Problem, "description": description}
    for status, description in {
        401: "The token is missing or wrong.",
        413: "The request is past a limit of size.",
        422: "The request is malformed.",
        429: "The queue is full. Try again.",
    }.items()
}


def make_app(
    backend: Backend,
    limits: Serving,
    digest: bytes,
    metrics: Metrics,
    report: Callable[[], Awaitable[bytes]],
) -> FastAPI:
    """`report` gives the metrics of all replicas."""
    # FastAPI's pages of documentation would load scripts from other hosts.
    app = FastAPI(title="Lexmill", version="1", docs_url=None, redoc_url=None, responses=_REFUSALS)
    service = _Service(app, limits, Batcher(limits.queue, metrics.batches.observe))
    if isinstance(backend, Linker):
        service.offer_linking(backend)
    else:
        service.offer_prediction(backend)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    async def counts() -> Response:
        return Response(await report(), media_type=CONTENT_TYPE_LATEST)

    for kind in (RequestValidationError, UserError, FullError):
        app.add_exception_handler(kind, _refuse)
    routes = {getattr(route, "path", "") for route in app.routes}
    app.add_middleware(Guard, digest, limits.max_bytes, routes, metrics)
    return app


def warm_up(backend: Backend) -> None:
    """Loads the models and the index, so that a replica that is up is ready."""
    if isinstance(backend, Linker):
        mention = {"start": 0, "end": 4, "candidates": ["Warm", "Up"]}
        backend.link(["Warm up", {"text": "Warm up", "mentions": [mention]}])
        backend.candidates(["Warm up"])
    else:
        backend([{"text": "Warm up", "pair": "Up"}], override(backend.settings, {"max_tokens": 1}))


class _Service:
    def __init__(self, app: FastAPI, limits: Serving, batcher: Batcher) -> None:
        self._app, self._limits, self._batcher = app, limits, batcher

    def offer_linking(self, linker: Linker) -> None:
        @self._app.post("/v1/candidates", response_model=schemas.CandidatesAnswer)
        async def candidates(request: schemas.CandidatesRequest) -> Response:
            """The k best entities for each mention."""
            self._check(len(request.mentions), [one.text for one in request.mentions])
            work = Work(linker.candidates, (request.k,), self._limits.batch)
            return _json(
                {"candidates": await self._batcher(work, [vars(one) for one in request.mentions])}
            )

        @self._app.post("/v1/link", response_model=schemas.LinkAnswer)
        async def link(request: schemas.LinkRequest) -> Response:
            """The entity, or NIL, for each mention of a text."""
            text, spans = request.text, request.model_dump()["mentions"]
            self._check(0, [text])
            at_once = self._at_once([text])
            if spans is None:
                (spans,) = await self._batcher(Work(linker.mentions, (), at_once), [text])
            self._check(len(spans), [])
            # Apart, mentions take turns with those of other requests.
            groups = [spans] if linker.ranker.is_joint else [[span] for span in spans]
            documents = [{"text": text, "mentions": own} for own in groups]
            found = await self._batcher(Work(linker.link, (), at_once), documents)
            return _json({"links": [one for own in found for one in own]})

    def offer_prediction(self, model: Applied) -> None:
        async def results(items: Sequence[dict[str, Any]], changes: dict[str, Any]) -> Response:
            self._check(len(items), texts := [own or "" for item in items for own in item.values()])
            work = Work(model, (override(model.settings, changes),), self._at_once(texts))
            return _json({"results": await self._batcher(work, items)})

        @self._app.post("/v1/predict", response_model=schemas.Results)
        async def predict(request: schemas.PredictRequest) -> Response:
            """The model's result for each text."""
            return await results(
                [{"text": i} if isinstance(i, str) else vars(i) for i in request.inputs], {}
            )

        async def generate(request: schemas.GenerateRequest) -> Response:
            """The text that the model writes for each prompt."""
            changes = request.model_dump(exclude={"inputs"}, exclude_none=True)
            return await results([{"text": text} for text in request.inputs], changes)

        if "output" in model.schema.names:
            self._app.post("/v1/generate", response_model=schemas.Results)(generate)

    def _at_once(self, texts: Sequence[str]) -> int:
        """Long texts go in smaller batches, so that other requests do not wait long."""
        is_long = max(map(len, texts), default=0) > SHORT_CHARS
        return max(self._limits.batch // 4, 1) if is_long else self._limits.batch

    def _check(self, items: int, texts: Sequence[str]) -> None:
        if items > self._limits.max_items:
            raise HTTPException(
                413, f"A request may hold {self._limits.max_items:,} texts or mentions at most."
            )
        if max(map(len, texts), default=0) > self._limits.max_chars:
            raise HTTPException(
                413, f"A text may hold {self._limits.max_chars:,} characters at most."
            )


def _json(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, FullError):
        return _json({"detail": "The queue is full. Try again."}, 429, {"Retry-After": "1"})
    detail = str(error) if isinstance(error, UserError) else ""
    if isinstance(error, RequestValidationError):  # without the input, which may be huge
        detail = "; ".join(
            f"{'.'.join(map(str, e['loc']))[:100]}: {e['msg']}" for e in error.errors()[:5]
        )
        if "json" not in request.headers.get("content-type", ""):
            detail = "Send JSON, with the header `Content-Type: application/json`."
    return _json({"detail": detail.encode(errors="replace").decode()}, 422)
