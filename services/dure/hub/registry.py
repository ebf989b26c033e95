"""Answers the calls that read and change the catalogue."""

import asyncio
from functools import partial
from itertools import count
from typing import Final

from msgspec.structs import replace

from dure.bus import Bus
from dure.events.cards import AgentRecord
from dure.events.errors import Forbidden
from dure.events.hub import AddAgent, Agents, Announce, ListAgents, RemoveAgent
from dure.events.subjects import OPERATOR, agent_token, speaker
from dure.hub import rules
from dure.hub.catalog import NOTHING, Catalog
from dure.hub.presence import Presence

TICK_S: Final = 1.0
_TICKS_A_READ: Final = 5


def operators_only(principal: str, what: str) -> None:
    if principal != OPERATOR:
        raise Forbidden(f"Only the operator may {what}.")


class Registry:
    def __init__(self, bus: Bus, catalog: Catalog) -> None:
        self._bus = bus
        self._catalog = catalog
        self._presence = Presence()
        self._ticks = count(1)

    async def load(self) -> None:
        await self._catalog.refresh()
        for record in self._catalog.records():
            self._presence.presume(record)

    def overhear(self, subject: str, announce: Announce) -> None:
        """One replica answers an announcement. All of them count it."""
        if speaker(subject) == agent_token(announce.card.name):
            self._presence.hear(announce)

    async def announce(self, token: str, announce: Announce) -> None:
        name = announce.card.name
        if token != agent_token(name):
            subject = self._bus.subjects.announce(agent_token(name))
            raise Forbidden(f"Announce the agent {name[:200]!r} on its own subject, {subject}.")
        self._presence.hear(announce)
        await self._catalog.refresh()
        edit = partial(rules.announced, self._presence, announce)
        listing = self._catalog.listings.get(name, NOTHING)
        if self._catalog.changing(name) or edit(listing, self._catalog.listings) != listing:
            await self._catalog.change(name, edit)

    async def add(self, principal: str, call: AddAgent) -> AgentRecord | None:
        operators_only(principal, "add agents")
        await self._catalog.change(call.card.name, partial(rules.added, call))
        return self._catalog.listings[call.card.name].record

    async def remove(self, principal: str, call: RemoveAgent) -> None:
        operators_only(principal, "remove agents")
        await self._catalog.change(call.name, partial(rules.removed, self._presence, call.name))

    def list(self, principal: str, call: ListAgents) -> Agents:
        listings = self._catalog.listings
        names = sorted(listings) if call.names is None else dict.fromkeys(call.names)
        records = (listings.get(name, NOTHING).record for name in names)
        return Agents(
            tuple(
                record if principal == OPERATOR else replace(record, definition=None)
                for record in records
                if record and record.card.allows(principal) and _wanted(call, record)
            )
        )

    async def rest(self) -> None:
        await asyncio.sleep(TICK_S)

    async def work(self) -> None:
        """Takes silent workers offline, and makes up for a lost `CatalogChanged`."""
        if not self._bus.nats.is_connected:
            return
        self._presence.advance(TICK_S)
        if next(self._ticks) % _TICKS_A_READ == 0:
            self._catalog.doubt()
        await self._catalog.refresh()
        edit, listings = partial(rules.expired, self._presence), self._catalog.listings
        gone = [
            name for name, listing in listings.items() if edit(listing, listings) is not listing
        ]
        await asyncio.gather(*(self._catalog.change(name, edit) for name in gone))


def _wanted(call: ListAgents, record: AgentRecord) -> bool:
    return (
        (record.definition is not None or not call.defined_only)
        and (call.team is None or record.card.team == call.team)
        and (call.produces is None or any(it in call.produces for it in record.card.produces))
    )
