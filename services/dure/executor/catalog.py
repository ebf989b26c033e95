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
    """No decision starts on a card that the executor has heard is out of date."""

    def __init__(self, store: Store, on_change: Callable[[set[str]], None]) -> None:
        self.agents: dict[str, AgentRecord] = {}
        self._store, self._on_change = store, on_change
        self._stale: set[str] | None = None
        """None: all of them."""
        self._reading = asyncio.Lock()

    @property
    def behind(self) -> bool:
        return self._stale is None or bool(self._stale) or self._reading.locked()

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
        async with self._reading:  # An earlier read must not overwrite a later one.
            found = await load_agents(self._store, some)
        asked = {*self.agents, *found} if some is None else some
        changed = {name for name in asked if self.agents.get(name) != found.get(name)}
        for name in changed - found.keys():
            del self.agents[name]
        self.agents.update(found)
        if changed:
            self._on_change(changed)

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
