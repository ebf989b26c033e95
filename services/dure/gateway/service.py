"""Wires the gateway."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final

import uvicorn
from starlette.types import ASGIApp

from dure.bus import Lifecycle, open_bus
from dure.bus.lifecycle import background
from dure.events.files import FileCall
from dure.gateway.app import App
from dure.gateway.core import Gateway
from dure.gateway.transfer import FileCalls
from dure.settings import ConfigError, Settings
from dure.store import backlog
from dure.store.db import open_store
from dure.store.deployment import pair

_DRAIN_S: Final = 5
_IDLE_CONNECTION_S: Final = 75
"""Longer than load balancers keep one, so that they are the ones to close it."""


async def serve(settings: Settings, life: Lifecycle) -> None:
    async with open_store(settings) as store, open_bus(settings) as bus:
        await pair(store, bus)
        gateway = Gateway(store, bus, life)
        app, calls = App(gateway), FileCalls(gateway)
        async with (
            background(gateway.admission.measure(), calls.sweep(), *app.loops()),
            bus.serve(bus.subjects.files("*"), FileCall, calls.from_caller),
            bus.serve(bus.subjects.agent_files("*"), FileCall, calls.from_agent),
            _listening(app, settings),
        ):
            with backlog.reporting(store, bus):
                life.ready.set()
                await life.stopping.wait()
            gateway.release_holds()


@asynccontextmanager
async def _listening(app: ASGIApp, settings: Settings) -> AsyncIterator[None]:
    """Not `Server.serve`, which would take over the process's signals."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_IDLE_CONNECTION_S,
        timeout_graceful_shutdown=_DRAIN_S,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([_bind(settings)])
    try:
        async with background(_keep_date(server)):
            yield
    finally:
        await server.shutdown()


async def _keep_date(server: uvicorn.Server) -> None:
    """Renews the `Date` header. `Server.main_loop` would wake ten times as often for it."""
    while True:
        await server.on_tick(0)
        await asyncio.sleep(1)


def _bind(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.gateway_port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on {host}:{port}: {error}. Set another port.") from None
    # Connections inherit it. Without it, a response's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
