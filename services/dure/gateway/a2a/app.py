"""Dure as an A2A agent: its card, and JSON-RPC in versions 1.0 and 0.3."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256
from typing import Final

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.response_helpers import agent_card_to_dict, build_error_response
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message

from dure.events.base import encode
from dure.gateway.a2a.card import agent_card
from dure.gateway.a2a.handler import Handler
from dure.gateway.a2a.tasks import Tasks
from dure.gateway.core import Gateway
from dure.gateway.mounts import AGENT_CARD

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

    calls = [Route(path, call, methods=["POST"]) for path in ("/a2a", "/a2a/")]
    yield Starlette(routes=[*calls, Route(AGENT_CARD, _card), Route(f"/a2a{AGENT_CARD}", _card)])


async def _card(request: Request) -> Response:
    """Strict readers of 1.0 refuse the fields that 0.3 requires, so those are given on request."""
    card = agent_card(_base_url(request))
    old = request.url.path != AGENT_CARD or request.headers.get("a2a-version", "").startswith("0.")
    body = encode(agent_card_to_dict(card) if old else MessageToDict(card))
    tag = f'"{sha256(body).hexdigest()[:32]}"'
    headers = {"Cache-Control": "private, max-age=300", "ETag": tag, "Vary": "A2A-Version"}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")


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
