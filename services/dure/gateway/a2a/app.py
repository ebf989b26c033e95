"""Dure as an A2A agent: its card, and JSON-RPC in versions 1.0 and 0.3."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import create_agent_card_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.errors import ContentTypeNotSupportedError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message

from dure.gateway.a2a.card import agent_card
from dure.gateway.a2a.handler import Handler
from dure.gateway.a2a.tasks import Tasks
from dure.gateway.core import Gateway

REQUEST_BYTES: Final = 96 * 1024**2
"""Room for 64 MiB of files in base64. Larger ones are uploaded to /v1/files first."""


@asynccontextmanager
async def open_app(gateway: Gateway) -> AsyncIterator[ASGIApp]:
    dispatcher = JsonRpcDispatcher(Handler(), _Contexts(gateway), enable_v0_3_compat=True)

    async def call(request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if not media_type.endswith(("/json", "+json")):
            refusal = ContentTypeNotSupportedError("Send `Content-Type: application/json`.")
            return JSONResponse(build_error_response(None, refusal))
        return await dispatcher.handle_requests(_bounded(request))

    async def card(request: Request) -> Response:
        """It names the address that it was asked at, which is the one that reaches this caller."""
        (route,) = create_agent_card_routes(
            agent_card(_base_url(request)), cache_control="private, max-age=300"
        )
        response: Response = await route.endpoint(request)
        return response

    calls = [Route(path, call, methods=["POST"]) for path in ("/a2a", "/a2a/")]
    yield Starlette(routes=[*calls, Route("/.well-known/agent-card.json", card)])


class _Contexts(DefaultServerCallContextBuilder):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["tasks"] = Tasks(
            self._gateway, request.scope["dure.caller"], _base_url(request)
        )
        return context


def _base_url(request: Request) -> str:
    return str(request.base_url).rstrip("/")


def _bounded(request: Request) -> Request:
    size = 0

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        if size > REQUEST_BYTES:
            raise HTTPException(413)
        return message

    return Request(request.scope, receive)
