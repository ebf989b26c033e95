"""Users' remembered facts, in the store or on an MCP server."""

import asyncio
import logging
import time
from collections.abc import Collection
from typing import TYPE_CHECKING, Final

from dure.events import facts as f
from dure.events.errors import Unavailable
from dure.runs.state import Run
from dure.settings import Settings
from dure.store import notes
from dure.store.db import Store

if TYPE_CHECKING:
    from dure.memory import RemoteMemory

log = logging.getLogger(__name__)

_AWAY_S: Final = 30.0
"""Each try at a server that is away holds up a batch, so there are few."""


class Memory:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._away_until = 0.0
        self._changes: asyncio.Queue[tuple[str, str | None, f.MemoryChanged]] = asyncio.Queue()
        self.remote: RemoteMemory | None = None
        if settings.memory_url:
            from dure import memory  # The MCP client takes a second to import.

            self.remote = memory.RemoteMemory(settings.memory_url, settings.memory_key)

    async def recall(self, principal: str, user: str | None) -> list[str]:
        if self.remote:
            return await self.remote.recall(principal, user)
        owner = (principal, user or "")
        return (await self.recall_all([owner]))[owner]

    async def recall_all(self, owners: Collection[notes.Owner]) -> dict[notes.Owner, list[str]]:
        """A run starts without the facts rather than wait for a server that is away."""
        if not self.remote:
            async with self._store.read() as connection:
                return await notes.recall(connection, owners)
        if time.monotonic() > self._away_until:
            try:
                calls = (self.remote.recall(principal, user or None) for principal, user in owners)
                return dict(zip(owners, await asyncio.gather(*calls), strict=True))
            except Unavailable as error:
                self._away_until = time.monotonic() + _AWAY_S
                log.warning("Runs start without remembered facts for %g s: %s", _AWAY_S, error)
        return {owner: [] for owner in owners}

    async def remember(self, principal: str, user: str | None, text: str) -> list[str]:
        if self.remote:
            return await self.remote.remember(principal, user, text)
        async with self._store.write() as connection:
            await connection.execute(*notes.remember((principal, user or ""), text))
        return await self.recall(principal, user)

    async def forget(self, principal: str, user: str | None, text: str | None) -> list[str]:
        if self.remote:
            return await self.remote.forget(principal, user, text)
        async with self._store.write() as connection:
            await connection.execute(*notes.forget((principal, user or ""), text))
        return await self.recall(principal, user)

    def pass_on(self, run: Run, facts: list[f.Fact]) -> None:
        """Has the MCP server told what a run has committed. The store needs no telling."""
        for fact in facts:
            if type(fact) is f.MemoryChanged:
                self._changes.put_nowait((run.principal, run.user, fact))

    async def tell_remote(self) -> None:
        while True:
            principal, user, change = await self._changes.get()
            try:
                for text in change.forget:
                    await self.forget(principal, user, text)
                for text in change.remember:
                    await self.remember(principal, user, text)
            except Unavailable as error:
                log.error("The memory server missed a change: %s", error, extra={"run": change.run})
