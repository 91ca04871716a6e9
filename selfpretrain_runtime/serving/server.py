"""The HTTP service. It logs no text, and its pages need no other host."""

import asyncio
import contextlib
import signal
import socket
import sys
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, Field, SkipValidation
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from selfpretrain_runtime.errors import InputError
from selfpretrain_runtime.labelling import Labeller, PredictOptions
from selfpretrain_runtime.serving.batching import Batcher
from selfpretrain_runtime.serving.predictor import Predictor
from selfpretrain_runtime.serving.settings import Settings
from selfpretrain_runtime.serving.work import work_of

STALL_SECONDS = 10  # that an upload may pause
CLOSING_SECONDS = 20  # that requests get after SIGTERM. Kubernetes kills at 30.
Row = Annotated[str | list[str] | dict[str, Any], SkipValidation]  # a bad row gets an `error`, and not a 422


# The body of a request, and one item of its response. A docstring here would be shown on the page /docs.
class Query(BaseModel, extra="forbid", json_schema_extra={"examples": [{"inputs": ["Where is my card?"]}]}):
    inputs: list[Row] = Field(description="Each row is a text, a list of texts or of words, or an object of columns.")
    precision: float | None = Field(None, description="Leave empty the answers that fall short of this precision.")
    min_probability: float | None = Field(None, description="Leave empty the rows that are less sure.")
    recall: str | None = Field(None, description="CLASS=R gives that class to enough rows to catch that share of it.")
    all_probabilities: bool = Field(False, description="Add a probability for each class.")
    top_k: int | None = Field(None, description="Add this many of the likeliest classes, as `suggestions`.")
    explain: bool = Field(False, description="Add the words that weigh most, as `explanation`.")


class Answer(BaseModel, extra="allow"):
    prediction: Any = Field(description="Null for a row that is held back, or cannot be read.")
    probability: float | list[float] | None = None
    error: str | None = Field(None, description="Only there if the row cannot be read.")


async def without_the_text(request: Request, error: Any) -> JSONResponse:
    """Answer 422 to a malformed request. FastAPI's own handler would quote the request's text."""
    return JSONResponse(
        {"detail": [{key: problem[key] for key in ("loc", "msg", "type")} for problem in error.errors()]}, 422
    )


async def with_upload_timeout(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer 408 to a client that stops in the middle of its body."""
    is_uploading = scope["type"] == "http"

    async def in_time() -> Message:
        nonlocal is_uploading
        try:
            message = await asyncio.wait_for(receive(), STALL_SECONDS if is_uploading else None)
        except TimeoutError:
            raise HTTPException(408, "The upload stalled.", {"Connection": "close"}) from None
        is_uploading = bool(message.get("more_body"))
        return message

    await app(scope, in_time, send)


@contextlib.asynccontextmanager
async def until_gone(request: Request) -> AsyncIterator[None]:
    """Cancel the work inside once its client has disconnected. Once the body is read, `receive` waits for that."""

    async def watch() -> None:
        await request.receive()
        timeout.reschedule(0)  # a time in the past, so it expires at once

    watcher = asyncio.create_task(watch())
    try:
        async with asyncio.timeout(None) as timeout:
            yield
    except TimeoutError:
        raise HTTPException(408, "The client has gone.") from None
    finally:
        watcher.cancel()


def app_for(predictor: Predictor, settings: Settings) -> FastAPI:
    """Build the FastAPI application, with `POST /predict`, `GET /health` and `/docs`."""
    app = FastAPIOffline(redoc_url=None, title=f"A {predictor.system.kind} model")
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=settings.max_bytes)
    app.add_middleware(lambda inner: partial(with_upload_timeout, inner))
    app.add_exception_handler(RequestValidationError, without_the_text)
    batcher = Batcher(predictor)
    limit = (
        f"The limits are {settings.max_rows:,} rows, {settings.max_bytes:,} bytes, and {settings.max_characters:,} "
        "characters for the model to read. With `explain`, it reads a text once for each word, up to about 100 times."
    )
    refusals: dict[int | str, Any] = {413: {"description": limit}, 503: {"description": "Too many requests wait."}}

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.post("/predict", response_model=list[Answer], responses=refusals)
    async def predict(query: Query, request: Request) -> JSONResponse:
        """One answer for each row, in order."""
        if len(query.inputs) > settings.max_rows:
            raise HTTPException(413, limit)
        if len(batcher.waiting) >= settings.max_waiting:
            raise HTTPException(503, "Too many requests are waiting.", {"Retry-After": "1"})
        options = PredictOptions(**query.model_dump(exclude={"inputs"}))
        try:
            Labeller(predictor.system, options)  # only to check the options
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        work = [work_of(row, predictor.system, query.explain) for row in query.inputs]
        if sum(work) > settings.max_characters:
            raise HTTPException(413, limit)
        async with until_gone(request):
            return JSONResponse(await batcher.predict(query.inputs, work, options))

    return app


def serve(predictor: Predictor, settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C, and return once the requests under way are answered."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on --host {settings.host} --port {settings.port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body would wait for an ACK
    app = app_for(predictor, settings)
    # A URL may hold the user's text, so there is no access log.
    config = uvicorn.Config(app, access_log=False, log_level="warning", timeout_graceful_shutdown=CLOSING_SECONDS)
    server = uvicorn.Server(config)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)  # or uvicorn, which raises it again, would kill the process
    host = f"[{settings.host}]" if family == socket.AF_INET6 else settings.host
    print(f"Serving on http://{host}:{listener.getsockname()[1]}/docs", file=sys.stderr, flush=True)
    server.run([listener])
