"""Puts the API, the probes, A2A, MCP and the console under one ASGI application."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from functools import cache, partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from dure.gateway.console.routes import console_routes
from dure.gateway.core import Gateway
from dure.gateway.endpoints import Endpoint
from dure.gateway.mounts import AGENT_CARD, Mount
from dure.gateway.openapi import openapi
from dure.gateway.responses import json_response, problem_response
from dure.gateway.routes import ENDPOINTS
from dure.telemetry import metrics, probes


class App:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._a2a = Mount(gateway, "dure.gateway.a2a.app")
        self._mcp = Mount(gateway, "dure.gateway.mcp.app")
        self._document = cache(partial(openapi, ENDPOINTS))
        by_path: dict[str, dict[str, Endpoint]] = defaultdict(dict)
        for endpoint in ENDPOINTS:
            by_path[endpoint.path][endpoint.method] = endpoint
        self.router = Router(
            [
                *(Route(path, self._api(ends), methods=[*ends]) for path, ends in by_path.items()),
                *(Route(path, self._probe) for path in ("/healthz", "/readyz", "/metrics")),
                Route("/openapi.json", self._openapi),
                *(Route(path, self._a2a) for path in (AGENT_CARD, "/a2a", "/a2a/{rest:path}")),
                Route("/mcp", self._mcp),
                *console_routes(gateway),
            ],
            redirect_slashes=False,
        )

    def loops(self) -> list[Coroutine[Any, Any, None]]:
        return [self._a2a.keep_open(), self._mcp.keep_open()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        def counting(message: Message) -> Awaitable[None]:
            nonlocal started
            if not started:
                started = True
                metrics.HTTP.add(str(message["status"]))
            return send(message)

        scope["app"] = self  # With it, Starlette raises its 404 and 405, and does not answer.
        try:
            await self.router(scope, receive, counting)
        except Exception as error:
            if started:
                raise
            await problem_response(error)(scope, receive, counting)

    def _api(self, endpoints: dict[str, Endpoint]) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            method = "GET" if request.method == "HEAD" else request.method
            return await endpoints[method].respond(self._gateway, request)

        return respond

    async def _probe(self, request: Request) -> Response:
        status, media_type, body = await probes.answer(request.scope["path"], self._gateway.life)
        return Response(body, status, media_type=media_type)

    async def _openapi(self, _: Request) -> Response:
        return json_response(self._document())
