"""Keeps the search index in step with the catalogue, without holding up the event loop."""

import asyncio
import logging
import time
from itertools import islice
from typing import Final

import numpy as np

from dure.bus.lifecycle import wait_until
from dure.events.cards import Card
from dure.events.errors import Unavailable
from dure.search.embedder import Embedder, load_embedder, vector_key
from dure.search.entries import Entry, embed_entries
from dure.search.index import Index
from dure.settings import Settings
from dure.store.agents import Listing, load_vectors, save_vectors
from dure.store.db import Store

log = logging.getLogger(__name__)

PATIENCE_S: Final = 8.0
"""How long after the model or a card began to be missing a search still waits for it."""
RELOAD_S: Final = 60.0
READ_BATCH: Final = 50
LOAD_BATCH: Final = 500
EMBED_BATCH: Final = 16


class Indexer:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.index = Index()
        self.index.reason = "the embedding model is still loading."
        self._settings = settings
        self._store = store
        self._unread: dict[str, tuple[Card, tuple[str, ...]]] = {}
        self._read: dict[str, tuple[Card, tuple[str, ...]]] = {}
        self._unstored: dict[Entry, None] = {}
        """Entries whose vectors the store does not have, oldest first."""
        self._unloaded: list[Entry] = []
        self._batch = EMBED_BATCH
        self._work = asyncio.Event()
        self._loading = True
        self._complete = asyncio.Event()
        self._incomplete_since = time.monotonic()

    @property
    def model(self) -> str | None:
        return self.index.embedder.name if self.index.embedder else None

    def note(self, name: str, listing: Listing) -> None:
        record = listing.record
        if record is None or record.online:
            self.index.offline.discard(name)
        else:
            self.index.offline.add(name)
        if record is None:
            self._unread.pop(name, None)
            self._read.pop(name, None)
            self.index.remove(name)
        elif (source := (record.card, listing.written or ())) != self._read.get(name):
            self._unread[name] = source
        else:
            self._unread.pop(name, None)
        if self._unread:
            self._work.set()
            if self._complete.is_set():
                self._complete.clear()
                self._incomplete_since = time.monotonic()

    async def settle(self) -> None:
        """Returns once a search would see every card, and has waited a while for their vectors."""
        if not self._complete.is_set():
            await self._read_cards()
            await wait_until(self._complete, self._incomplete_since + PATIENCE_S - time.monotonic())
            await self._read_cards()

    async def load_model(self) -> None:
        """Tries until it has one, as the network may come back."""
        while self.index.embedder is None:
            try:
                self.index.embedder = await load_embedder(self._settings)
                self._unloaded = list(self.index.unembedded.values())
            except Unavailable as error:
                if self._loading and self._settings.embedding_model != "none":
                    log.warning("Search runs on keywords alone: %s", error)
                self.index.reason = str(error)
            self._loading = False
            self._work.set()
            if self.index.embedder is None:
                await asyncio.sleep(RELOAD_S)

    async def rest(self) -> None:
        await self._work.wait()

    async def work(self) -> None:
        """One round: reads new cards, then finds or makes vectors for some of them."""
        await self._read_cards()
        embedder = self.index.embedder
        if embedder and self._unloaded:
            await self._load(embedder)
        elif embedder and self._unstored:
            await self._embed(embedder)
        else:
            self._work.clear()
            if not self._loading:
                self._complete.set()

    async def aclose(self) -> None:
        if self.index.embedder:
            await self.index.embedder.aclose()

    async def _read_cards(self) -> None:
        while self._unread:
            for name in list(islice(self._unread, READ_BATCH)):
                self._read[name] = self._unread.pop(name)
                entry = self.index.put(*self._read[name])
                if self.index.embedder:
                    self._unloaded.append(entry)
            await asyncio.sleep(0)

    def _current(self, entries: list[Entry]) -> dict[str, Entry]:
        return {it.card.name: it for it in entries if self.index.unembedded.get(it.card.name) is it}

    async def _load(self, embedder: Embedder) -> None:
        batch = self._unloaded[:LOAD_BATCH]
        entries = self._current(batch)
        keys = {name: vector_key(embedder.name, *entry.texts) for name, entry in entries.items()}
        stored = await load_vectors(self._store, keys)
        del self._unloaded[: len(batch)]
        for name, entry in entries.items():
            if name in stored:
                vectors = np.frombuffer(stored[name], np.float32).reshape(len(entry.texts), -1)
                self.index.set_vectors(entry, vectors)
            else:
                self._unstored[entry] = None

    async def _embed(self, embedder: Embedder) -> None:
        """The newest first, so that a new card does not wait behind a whole catalogue."""
        batch = list(islice(reversed(self._unstored), self._batch))
        entries = list(self._current(batch).values())
        try:
            made = list(zip(entries, await embed_entries(embedder, entries), strict=True))
        except Unavailable:
            # Searches do not wait for an endpoint that is down, nor cards for one that it refuses.
            self._complete.set()
            self._batch, self._unstored = 1, {batch[0]: None} | self._unstored
            raise
        self._batch = min(2 * self._batch, EMBED_BATCH)
        rows = [
            (entry.card.name, vector_key(embedder.name, *entry.texts), vectors.tobytes())
            for entry, vectors in made
        ]
        await save_vectors(self._store, rows)
        for entry, vectors in made:
            self.index.set_vectors(entry, vectors)
        for entry in batch:
            del self._unstored[entry]
