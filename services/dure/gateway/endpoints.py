"""Routes as data. A handler's signature gives its parsing and its entry in the OpenAPI document.

A handler takes a `Call`, and by name any of: the path's parameters, `query` and `body`. The last
two are structs; those of their fields that the path names are filled from the path.
"""

import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Final, TypeVar, get_type_hints

from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response

from dure.events.errors import Forbidden
from dure.events.reports import KeyRole
from dure.events.views import RunView
from dure.gateway.access import Caller
from dure.gateway.core import Gateway
from dure.gateway.inputs import read_body, read_path, read_query, without
from dure.gateway.responses import json_response
from dure.telemetry import spans

Handler = Callable[..., Awaitable[Any]]
H = TypeVar("H", bound=Handler)

SESSION_COOKIE: Final = "dure_session"
CONSOLE_HEADER: Final = "x-dure-console"
"""A page of another origin cannot send it, as the gateway grants no cross-origin request."""


@dataclass(frozen=True, slots=True)
class Call:
    gateway: Gateway
    caller: Caller
    request: Request


def bearer(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


async def identify(gateway: Gateway, request: Request) -> Caller:
    """By the key in the header, or else by the console's session."""
    token = bearer(request)
    if token or not (session := request.cookies.get(SESSION_COOKIE)):
        return await gateway.authenticate(token)
    if request.method not in ("GET", "HEAD") and CONSOLE_HEADER not in request.headers:
        raise Forbidden("Only the console may make changes with its session. Send an API key.")
    return await gateway.keyring.resume(session)


class Endpoint:
    def __init__(
        self, method: str, path: str, handler: Handler, role: KeyRole, status: int, **openapi: Any
    ) -> None:
        self.method, self.path, self.handler = method, path, handler
        self.role, self.status, self.openapi = role, status, openapi
        self.path_names = re.findall(r"{(\w+)", path)
        self._hints = get_type_hints(handler)
        self.reply = self._hints["return"]
        self.written = {
            part: without(kind, *(n for n in self.path_names if n in kind.__struct_fields__))
            for part, kind in self._hints.items()
            if part in ("query", "body")
        }

    async def respond(self, gateway: Gateway, request: Request) -> Response:
        started_at = time.time()
        caller = await identify(gateway, request)
        caller.require(self.role)
        path = read_path(request)
        arguments: dict[str, Any] = {name: path[name] for name in path if name in self._hints}
        for part, written in self.written.items():
            kind = self._hints[part]
            given = (
                read_query(request, written)
                if part == "query"
                else await read_body(request, written)
            )
            named = {name: path[name] for name in path if name in kind.__struct_fields__}
            arguments[part] = kind(**asdict(given), **named)
        reply = await self.handler(Call(gateway, caller, request), **arguments)
        if self.method == "POST" and isinstance(reply, RunView):
            spans.received(reply.traceparent, self.method, self.path, started_at)
        if isinstance(reply, Response):
            return reply
        return Response(status_code=204) if reply is None else json_response(reply, self.status)


@dataclass
class Routes:
    """The endpoints of one topic."""

    topic: str
    endpoints: list[Endpoint] = field(default_factory=list)

    def add(
        self, route: str, *, role: KeyRole = "caller", status: int = 200, **openapi: Any
    ) -> Callable[[H], H]:
        """`route` reads `GET /path`. `openapi` holds what the signature cannot say."""

        def register(handler: H) -> H:
            method, path = route.split()
            endpoint = Endpoint(method, path, handler, role, status, tags=[self.topic], **openapi)
            self.endpoints.append(endpoint)
            return handler

        return register
