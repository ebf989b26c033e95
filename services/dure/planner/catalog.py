"""What the planner asks about agents, and the hub as the one who answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from dure.bus import Bus
from dure.events.cards import AgentRecord
from dure.events.hub import Agents, Found, Hit, ListAgents, SearchAgents


class Source(Protocol):
    async def search(self, query: SearchAgents) -> Found: ...

    async def list(self, query: ListAgents) -> Agents: ...


@dataclass(frozen=True)
class Hub:
    """The hub, which shows only the agents that this principal may use."""

    bus: Bus
    principal: str

    async def search(self, query: SearchAgents) -> Found:
        return await self.bus.call(self.bus.subjects.hub(self.principal), query, Found)

    async def list(self, query: ListAgents) -> Agents:
        return await self.bus.call(self.bus.subjects.hub(self.principal), query, Agents)


@dataclass(frozen=True)
class Catalog:
    """The agents open to one request: all of a source's, or those `among` names."""

    source: Source
    user: str | None = None
    among: tuple[str, ...] | None = None

    def unlimited(self) -> "Catalog":
        return Catalog(self.source, self.user)

    async def search(
        self, text: str, limit: int, among: Sequence[str] | None = None
    ) -> tuple[Hit, ...]:
        """Twins are all listed, in the order in which to try them."""
        if not text.strip():
            return ()
        names = None if among is None else tuple(among)
        return await self.find(SearchAgents(text, limit, among=names, diverse=False))

    async def find(self, query: SearchAgents) -> tuple[Hit, ...]:
        among = self.among if query.among is None else query.among
        return (await self.source.search(replace(query, user=self.user, among=among))).hits

    async def records(self, query: ListAgents | None = None) -> tuple[AgentRecord, ...]:
        query = query or ListAgents()
        names = self.among if query.names is None else query.names
        return (await self.source.list(replace(query, names=names))).agents
