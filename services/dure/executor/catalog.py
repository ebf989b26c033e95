"""The executor's copy of the agents' cards, which the hub keeps in the store."""

import asyncio
from collections.abc import Callable, Collection
from typing import Final

from dure.bus import Bus
from dure.bus.lifecycle import wait_until
from dure.events.cards import AgentRecord
from dure.events.hub import CatalogChanged
from dure.executor.outages import outages_tolerated
from dure.store.agents import load_agents
from dure.store.db import Store

_RELOAD_S: Final = 60.0
"""Covers an announcement of a change that was lost."""
_NAMES_MAX: Final = 2_000


class Catalog:
    def __init__(self, store: Store) -> None:
        self.agents: dict[str, AgentRecord] = {}
        self.on_change: Callable[[set[str]], None] = lambda _: None
        self._store = store
        self._loading = asyncio.Lock()

    async def refresh(self, names: Collection[str] | None = None) -> None:
        some = names if names is not None and len(names) <= _NAMES_MAX else None
        async with self._loading:
            found = await load_agents(self._store, some)
        known = {*self.agents, *found} if some is None else some
        changed = {name for name in known if self.agents.get(name) != found.get(name)}
        for name in changed - found.keys():
            del self.agents[name]
        self.agents.update(found)
        if changed:
            self.on_change(changed)

    async def follow(self, bus: Bus) -> None:
        stale: set[str] = set()
        news = asyncio.Event()

        def on_changed(_: str, change: CatalogChanged) -> None:
            stale.update(change.names)
            news.set()

        bus.on_reconnect.add(news.set)
        async with bus.listen(bus.subjects.catalog(), CatalogChanged, on_changed):
            while True:
                news.clear()
                names = set(stale)
                stale.clear()
                async with outages_tolerated("read the agents", news.set):
                    await self.refresh(names or None)
                await wait_until(news, _RELOAD_S)
