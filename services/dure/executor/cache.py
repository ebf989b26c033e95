"""The runs that this executor has in memory, and their timers."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import Final

from dure.events.views import RunStatus
from dure.executor.core.outlook import outlook
from dure.runs.state import NEVER, Run

_TICK_AGAIN_S: Final = 3.0
"""A tick may be lost like any other message."""
_SOON_S: Final = 60.0
_IDLE_S: Final = 30.0


class Entry:
    __slots__ = ("armed_at", "due_at", "reloaded", "run", "shown", "timer", "used_at", "version")

    def __init__(self, run: Run, due_at: float | None, *, reloaded: bool) -> None:
        self.run, self.due_at, self.reloaded = run, due_at, reloaded
        self.version = run.seq
        self.shown = outlook(run) if reloaded else None
        self.used_at = 0.0
        self.armed_at = NEVER
        self.timer: asyncio.TimerHandle | None = None


class Cache:
    def __init__(self, on_due: Callable[[Run], None]) -> None:
        self.entries: dict[str, Entry] = {}
        self._on_due = on_due
        self._loop = asyncio.get_running_loop()

    def keep(self, entry: Entry, now: float, *, ticked: bool) -> None:
        """A run that rests until a person acts costs no memory."""
        run = entry.run
        if run.wake_at > now + _SOON_S and (run.ended or run.status is RunStatus.BLOCKED):
            self.drop(run.id)
            return
        if self.entries.get(run.id) is not entry:
            self.drop(run.id)
        self.entries[run.id], entry.used_at = entry, now
        if run.wake_at < entry.armed_at or ticked:
            self._arm(entry, run.wake_at, run.wake_at - now)

    def _arm(self, entry: Entry, at: float, in_s: float) -> None:
        if entry.timer:
            entry.timer.cancel()
        entry.armed_at = at
        entry.timer = (
            None if at == NEVER else self._loop.call_later(in_s + 0.002, self._fire, entry)
        )

    def _fire(self, entry: Entry) -> None:
        self._on_due(entry.run)
        self._arm(entry, entry.armed_at, _TICK_AGAIN_S)

    def drop(self, run_id: str) -> None:
        if (entry := self.entries.pop(run_id, None)) and entry.timer:
            entry.timer.cancel()

    def trim(self, lanes: Collection[int]) -> None:
        now = time.time()
        for run_id, entry in list(self.entries.items()):
            idle = entry.used_at < now - _IDLE_S and entry.run.wake_at > now + _SOON_S
            if idle or entry.run.accepted.lane not in lanes:
                self.drop(run_id)
