"""JSON, problems and server-sent events."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import AbstractAsyncContextManager, aclosing
from http import HTTPStatus
from typing import Final

import nats.errors
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from dure.bus.lifecycle import background, wait_until
from dure.events.base import encode
from dure.events.errors import DureError, Problem, Unavailable
from dure.events.reports import Report

log = logging.getLogger(__name__)

PROBLEM_JSON: Final = "application/problem+json"
EVENT_STREAM: Final = "text/event-stream"
PRIVATE: Final = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_KEEP_ALIVE_S: Final = 15.0
_ADVICE: Final = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "2"},
}


class ProblemDetails(Report, frozen=True):
    """RFC 9457. `code` is stable, and the same on every interface."""

    type: str
    title: str
    status: int
    detail: str
    code: str


def json_response(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, PRIVATE, "application/json")


def problem_of(error: Exception) -> Problem:
    if isinstance(error, DureError):
        return error.problem
    if isinstance(error, HTTPException):
        detail = f"{error.detail}. /openapi.json lists the routes."
        return Problem(HTTPStatus(error.status_code).name.lower(), detail, error.status_code)
    if isinstance(error, ClientDisconnect):
        return Problem("incomplete", "The connection closed before the body was whole.", 400)
    log.error("A request failed", exc_info=error)
    if isinstance(error, SQLAlchemyError | OSError | nats.errors.Error):
        return Unavailable("The store or the bus does not answer. Run `dure doctor`.").problem
    return Problem("internal", "The gateway failed on this request. Its log says why.", 500)


def problem_response(error: Exception) -> Response:
    problem = problem_of(error)
    title = HTTPStatus(problem.status).phrase
    details = ProblemDetails("about:blank", title, problem.status, problem.detail, problem.code)
    own: Mapping[str, str] = getattr(error, "headers", None) or {}
    headers = {**PRIVATE, **_ADVICE.get(problem.status, {}), **own}
    return Response(encode(details), problem.status, headers, PROBLEM_JSON)


def frame(event: object, event_id: object = None) -> bytes:
    """An event without an id leaves the reader's last id as it is."""
    head = b"" if event_id is None else f"id: {event_id}\n".encode()
    return b"%bdata: %b\n\n" % (head, encode(event))


class EventStream(Response):
    """Sends frames until they end or the reader leaves, and a comment now and then for proxies."""

    def __init__(
        self, frames: AsyncGenerator[bytes, None], serving: AbstractAsyncContextManager[None]
    ) -> None:
        """`serving` ends its block when the gateway stops. The reader resumes on another."""
        self._frames, self._serving = frames, serving
        self.status_code, self.media_type = 200, EVENT_STREAM
        self.init_headers({**PRIVATE, "x-accel-buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        over = asyncio.Event()

        async def write(data: bytes, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": data, "more_body": more})

        async def relay() -> None:
            try:
                async with aclosing(self._frames):
                    async for data in self._frames:
                        await write(data)
            except Exception as error:
                await write(b"event: problem\n" + frame(problem_of(error)))
            over.set()

        async def notice_leaving() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            over.set()

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        if scope["method"] != "HEAD":
            await write(b"retry: 1000\n\n")
            async with background(relay(), notice_leaving()), self._serving:
                while not await wait_until(over, _KEEP_ALIVE_S):
                    await write(b":\n\n")
        await write(b"", more=False)
