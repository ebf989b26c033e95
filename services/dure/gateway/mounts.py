"""A2A and MCP. Their SDKs take a second each to import, so each opens on its first request."""

import asyncio
from importlib import import_module

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from dure.gateway.core import Gateway
from dure.gateway.endpoints import bearer
from dure.gateway.responses import problem_response

AGENT_CARD = "/.well-known/agent-card.json"


class Mount:
    """Passes requests that have a caller's key to the app that `module.open_app` gives."""

    def __init__(self, gateway: Gateway, module: str) -> None:
        self._gateway, self._module = gateway, module
        self._wanted, self._open = asyncio.Event(), asyncio.Event()
        self._app: ASGIApp

    async def keep_open(self) -> None:
        """The SDKs must be entered and left in one task."""
        await self._wanted.wait()
        module = await asyncio.to_thread(import_module, self._module)
        async with module.open_app(self._gateway) as self._app:
            self._open.set()
            await asyncio.Future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["path"] != AGENT_CARD:
                caller = await self._gateway.authenticate(bearer(Request(scope)))
                caller.require("caller")
                scope["dure.caller"] = caller
        except Exception as error:
            return await problem_response(error)(scope, receive, send)
        self._wanted.set()
        await self._open.wait()
        return await self._app(scope, receive, send)
