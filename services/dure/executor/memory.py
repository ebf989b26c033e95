"""Users' remembered facts, in the store or on an MCP server."""

import logging
from collections.abc import Collection
from typing import TYPE_CHECKING

from dure.events import facts as f
from dure.events.errors import Unavailable
from dure.runs.state import Run
from dure.settings import Settings
from dure.store import notes
from dure.store.db import Store

if TYPE_CHECKING:
    from dure.memory import RemoteMemory

log = logging.getLogger(__name__)


class Memory:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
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
        facts: dict[notes.Owner, list[str]] = {owner: [] for owner in owners}
        try:
            for principal, user in owners:
                facts[principal, user] = await self.remote.recall(principal, user or None)
        except Unavailable as error:
            log.warning("Runs start without remembered facts: %s", error)
        return facts

    async def remember(self, principal: str, user: str | None, text: str) -> list[str]:
        if self.remote:
            return await self.remote.remember(principal, user, text)
        async with self._store.write() as connection:
            await notes.remember(self._store, connection, (principal, user or ""), text)
        return await self.recall(principal, user)

    async def forget(self, principal: str, user: str | None, text: str | None) -> list[str]:
        if self.remote:
            return await self.remote.forget(principal, user, text)
        async with self._store.write() as connection:
            await notes.forget(connection, (principal, user or ""), text)
        return await self.recall(principal, user)

    async def pass_on(self, run: Run, facts: list[f.Fact]) -> None:
        """Tells the MCP server what a run has committed. The store needs no telling."""
        try:
            for fact in facts:
                if type(fact) is f.MemoryChanged:
                    for text in fact.forget:
                        await self.forget(run.principal, run.user, text)
                    for text in fact.remember:
                        await self.remember(run.principal, run.user, text)
        except Unavailable as error:
            log.error("The memory server missed a change: %s", error, extra={"run": run.id})
