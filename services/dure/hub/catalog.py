"""This replica's copy of the catalogue. Changes go to the store first, in batches."""

import asyncio
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Final

from dure.bus import Bus
from dure.events.cards import AgentRecord
from dure.events.errors import DureError, Unavailable
from dure.events.hub import CatalogChanged
from dure.store.agents import Listing, listings_after, next_revision, save_listings
from dure.store.db import Store

Listings = Mapping[str, Listing]
Edit = Callable[[Listing, Listings], Listing]
"""Gives an agent's next listing from its present one and all the others, or raises."""

NOTHING: Final = Listing()
BATCH: Final = 500


@dataclass(slots=True)
class _Change:
    name: str
    edit: Edit
    done: bool = False
    error: DureError | None = None


class Catalog:
    def __init__(self, store: Store, bus: Bus, on_change: Callable[[str, Listing], None]) -> None:
        self.listings: dict[str, Listing] = {}
        self.on_commit: Callable[[str], None] | None = None
        """Told of each agent whose record this replica has changed."""
        self._store = store
        self._bus = bus
        self._on_change = on_change
        self._revision = 0
        self._notices = 1
        self._notices_read = 0
        self._waiting: list[_Change] = []
        self._changing: Counter[str] = Counter()
        self._turn = asyncio.Lock()
        self._reading = asyncio.Lock()

    def records(self) -> list[AgentRecord]:
        return [listing.record for listing in self.listings.values() if listing.record]

    def changing(self, name: str) -> bool:
        """Whether a change is on its way, so that the copy may be about to differ."""
        return name in self._changing

    def doubt(self) -> None:
        """Another replica may have changed the store."""
        self._notices += 1

    async def refresh(self) -> None:
        """Costs nothing unless the copy is in doubt."""
        wanted = self._notices
        if self._notices_read >= wanted:
            return
        async with self._reading:
            if self._notices_read < wanted:
                notices = self._notices
                async with self._store.read() as connection:
                    self._take(await listings_after(connection, self._revision))
                self._notices_read = notices

    async def change(self, name: str, edit: Edit) -> None:
        """Returns once the change is committed and published."""
        change = _Change(name, edit)
        self._waiting.append(change)
        self._changing[name] += 1
        try:
            while not change.done:
                async with self._turn:
                    if not change.done:
                        await self._write_batch()
        finally:
            self._changing[name] -= 1
            if not self._changing[name]:
                del self._changing[name]
        if change.error:
            raise change.error

    async def _write_batch(self) -> None:
        batch, self._waiting = self._waiting[:BATCH], self._waiting[BATCH:]
        try:
            names = await self._commit(batch)
        except BaseException:
            self.doubt()
            for change in batch:
                change.error = change.error or Unavailable("The hub cannot write to the store.")
            raise
        finally:
            for change in batch:
                change.done = True
        if names:
            await self._bus.publish(self._bus.subjects.catalog(), CatalogChanged(names))
        if self.on_commit:
            for name in names:
                self.on_commit(name)

    async def _commit(self, batch: list[_Change]) -> tuple[str, ...]:
        """Returns the names whose records changed."""
        async with self._store.write() as connection:
            # Edits run under the counter's lock, so two replicas cannot each add half a cycle.
            revision = await next_revision(self._store, connection, "catalog")
            self._take(await listings_after(connection, self._revision))
            edited = self._edit(batch)
            before = {name: self.listings.get(name, NOTHING).record for name in edited}
            await save_listings(self._store, connection, revision, edited)
        self._take([(revision, name, listing) for name, listing in edited.items()])
        return tuple(name for name, listing in edited.items() if listing.record != before[name])

    def _edit(self, batch: list[_Change]) -> dict[str, Listing]:
        edited: dict[str, Listing] = {}
        listings = ChainMap(edited, self.listings)
        for change in batch:
            present = listings.get(change.name, NOTHING)
            try:
                if (listing := change.edit(present, listings)) != present:
                    edited[change.name] = listing
            except DureError as error:
                change.error = error
        return edited

    def _take(self, rows: list[tuple[int, str, Listing]]) -> None:
        """A read can return after a later write, so rows that are known already are passed over."""
        known = self._revision
        for revision, name, listing in rows:
            if revision > known:
                self._revision = revision
                self.listings[name] = listing
                self._on_change(name, listing)
