"""The SDK's handle on a run, but reading from the store, so that reads need no executor."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from dure.events.errors import NotFound
from dure.events.facts import Fact, public
from dure.events.views import RunView
from dure.runs.view import view
from dure.sdk import Client, Run
from dure.store.db import Store
from dure.store.listing import journal_lengths
from dure.store.runs import load_run, read_journal

_FRESH_S: Final = 1.0


def no_such_run(run_id: str) -> NotFound:
    return NotFound(f"There is no run {run_id!r}. `dure runs` lists them.", code="unknown_run")


class Followed:
    """The runs that have event streams. One query tells all the quiet ones they missed nothing."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._streams: Counter[str] = Counter()
        self._lengths: dict[str, int] = {}
        self._read_at = 0.0
        self._reading = asyncio.Lock()

    @contextmanager
    def including(self, run_id: str) -> Iterator[None]:
        self._streams[run_id] += 1
        try:
            yield
        finally:
            self._streams[run_id] -= 1
            if not self._streams[run_id]:
                del self._streams[run_id]

    async def ends_at(self, run_id: str, seq: int) -> bool:
        """Whether the journal had nothing after `seq` a moment ago."""
        async with self._reading:
            if time.monotonic() > self._read_at + _FRESH_S:
                self._lengths = await journal_lengths(self._store, list(self._streams))
                self._read_at = time.monotonic()
        return self._lengths.get(run_id) == seq


class StoredRun(Run):
    def __init__(self, client: Client, store: Store, followed: Followed, run_id: str) -> None:
        super().__init__(client, run_id)
        self._store, self._followed = store, followed
        self._caught_up = False

    async def read(self) -> RunView:
        if (run := await load_run(self._store, self.id)) is None:
            raise no_such_run(self.id)
        return self._saw(view(run))

    async def journal(self, seq: int = 0) -> list[Fact]:
        if self._caught_up and await self._followed.ends_at(self.id, seq):
            return []
        self._caught_up = True
        return [public(fact) for fact in await read_journal(self._store, self.id, seq)]
