"""Services in the test's own event loop, on a real bus and store."""

import asyncio
import uuid
from contextlib import AsyncExitStack

import httpx

from dure.settings import Settings
from tests.support.servers import free_port


def fresh_settings(nats_url, folder, **changes):
    """A namespace, gateway port and SQLite store that nothing else uses, and no embeddings."""
    port = free_port()
    values = {
        "data": str(folder),
        "namespace": f"t{uuid.uuid4().hex[:12]}",
        "nats_url": nats_url,
        "port": port,
        "url": f"http://127.0.0.1:{port}",
        "token": f"operator-{uuid.uuid4().hex}",
        "embedding_model": "none",
        "backoff_s": 0.05,
        "drain_s": 2.0,
    }
    return Settings(**values | changes)


def gateway_client(settings, url=None):
    headers = {"Authorization": f"Bearer {settings.token}"}
    return httpx.AsyncClient(
        base_url=url or settings.url, headers=headers, timeout=60, trust_env=False
    )


class Stack:
    """`async with Stack(settings, "executor", "hub") as stack`. With no names, every service.

    `client` is the operator's SDK client, `http` the operator's HTTP client, and `bus` the
    connection that `host` uses. `agents` are the worker service's paths.
    """

    def __init__(self, settings, *services, agents=()):
        self.settings = settings
        self._services = services
        self._agents = agents
        self._running = {}
        self._exits = AsyncExitStack()
        self._host = None

    async def __aenter__(self):
        from dure.bus import open_bus
        from dure.cli.services import SERVICES
        from dure.sdk import Client

        async with AsyncExitStack() as exits:
            exits.push_async_callback(self._stop_all)
            await self.start(*(self._services or SERVICES))
            self.bus = await exits.enter_async_context(open_bus(self.settings))
            self.client = await exits.enter_async_context(Client(self.settings))
            self.http = await exits.enter_async_context(gateway_client(self.settings))
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._exits.aclose()

    async def host(self, *agents):
        """Runs these agents here, and returns their `Host`."""
        from dure.hosting import Host

        if self._host is None:
            self._host = await self._exits.enter_async_context(Host(self.bus))
        for agent in agents:
            await self._host.add(agent)
        return self._host

    async def start(self, *names):
        """Returns once they are ready, or raises what stopped one."""
        await asyncio.gather(*map(self._start, names))

    async def stop(self, *names):
        """Drains them, as SIGTERM does. `start` brings them back."""
        stopping = [self._running.pop(name) for name in names]
        for life, _ in stopping:
            life.stopping.set()
        await asyncio.gather(*(task for _, task in stopping))

    async def _start(self, name):
        from dure.bus import Lifecycle
        from dure.cli.services import serve_all

        life = Lifecycle()
        task = asyncio.create_task(serve_all([name], self.settings, life, self._agents))
        self._running[name] = life, task
        ready = asyncio.create_task(life.ready.wait())
        await asyncio.wait([task, ready], return_when=asyncio.FIRST_COMPLETED)
        ready.cancel()
        if task.done():
            del self._running[name]
            task.result()

    async def _stop_all(self):
        try:
            await self.stop(*self._running.keys() & {"worker"})
        finally:
            await self.stop(*self._running)
