"""The executor's copy of the agents' cards, which the hub keeps in the store."""

import asyncio
from collections.abc import Callable, Collection
from typing import Final

from dure.bus import Bus
from dure.events.cards import AgentRecord
from dure.events.hub import CatalogChanged
from dure.store.agents import load_agents
from dure.store.db import Store

_RELOAD_S: Final = 60.0
"""Covers an announcement of a change that was lost."""
_NAMES_MAX: Final = 2_000


class Catalog:
    """It is read only between and during batches, so a decision never uses a card that the
    executor has already heard is out of date."""

    def __init__(self, store: Store) -> None:
        self.agents: dict[str, AgentRecord] = {}
        self.changed: set[str] = set()
        """Those whose waiting steps have yet to be looked at again."""
        self._store = store
        self._stale: set[str] | None = None
        """None: all of them."""

    async def catch_up(self) -> None:
        if self._stale is None or self._stale:
            names, self._stale = self._stale, set()
            try:
                await self.refresh(names)
            except Exception:
                self._stale = None
                raise

    async def refresh(self, names: Collection[str] | None) -> None:
        some = names if names is not None and len(names) <= _NAMES_MAX else None
        found = await load_agents(self._store, some)
        for name in {*self.agents, *found} if some is None else some:
            if self.agents.get(name) != found.get(name):
                self.changed.add(name)
            if name not in found:
                self.agents.pop(name, None)
        self.agents.update(found)

    async def follow(self, bus: Bus, wake: Callable[[], None]) -> None:
        def on_changed(_: str, change: CatalogChanged) -> None:
            if self._stale is not None:
                self._stale.update(change.names)
            wake()

        def doubt_all() -> None:
            self._stale = None
            wake()

        bus.on_reconnect.add(doubt_all)
        async with bus.listen(bus.subjects.catalog(), CatalogChanged, on_changed):
            while True:
                doubt_all()
                await asyncio.sleep(_RELOAD_S)
