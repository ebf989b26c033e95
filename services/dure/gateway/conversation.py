"""The events of all of a conversation's runs, as one stream that can be resumed."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing, suppress
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from dure.bus.lifecycle import end_tasks, wait_until
from dure.events.base import decode, encode
from dure.events.errors import Invalid, NotFound
from dure.events.reports import Epoch, RunFilter, RunSummary
from dure.gateway.access import Caller
from dure.gateway.core import Gateway
from dure.gateway.inputs import Seq
from dure.gateway.responses import frame

_LOOK_EVERY_S: Final = 10.0
"""The bus may lose the word of a new run."""
_SKEW_S: Final = 30.0
"""Runs are not always committed in the order of their times."""


def runs_of(caller: Caller, conversation_id: str, user: str | None) -> RunFilter:
    """A conversation belongs to one principal and user. The store writes no user as empty."""
    return RunFilter(principal=caller.principal, user=user or "", conversation_id=conversation_id)


class Position(msgspec.Struct, array_like=True):
    """A reader has seen all of the runs up to `newest`, except for those in `open`."""

    newest: tuple[Epoch, str]
    open: dict[str, Seq] = {}

    @staticmethod
    def read(event_id: str | None, since: float) -> "Position":
        try:
            return decode(event_id.encode(), Position) if event_id else Position((since, ""))
        except ValueError:
            raise Invalid("Last-Event-ID must be an id that this stream gave.") from None


class ConversationStream:
    """Each run has a task that queues its frames, with the position as of that frame."""

    def __init__(
        self, gateway: Gateway, caller: Caller, conversation_id: str, user: str | None, at: Position
    ) -> None:
        self._gateway, self._caller, self._at = gateway, caller, at
        self._id, self._user = conversation_id, user
        self._resumed_at = at.newest
        self._found: set[str] = set()
        self._frames: asyncio.Queue[bytes | Exception] = asyncio.Queue(64)
        self._queueing = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    async def frames(self) -> AsyncGenerator[bytes, None]:
        for run_id in self._at.open:
            self._start(self._relay(run_id))
        self._start(self._find_runs())
        try:
            while isinstance(item := await self._frames.get(), bytes):
                yield item
            raise item
        finally:
            await end_tasks(*self._tasks)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def reporting() -> None:
            try:
                await work
            except Exception as error:
                await self._frames.put(error)

        task = asyncio.create_task(reporting())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _find_runs(self) -> None:
        arrived = asyncio.Event()
        async with self._gateway.arrivals.noticing(self._caller.principal, self._id, arrived.set):
            while True:
                arrived.clear()
                for run in await self._new_runs():
                    self._found.add(run.id)
                    self._at.newest = max(self._at.newest, (run.created_at, run.id))
                    self._at.open[run.id] = 0
                    relay = self._start(self._relay(run.id))
                    if run.status.ended:
                        await relay  # History is told one run after another.
                await wait_until(arrived, _LOOK_EVERY_S)

    async def _new_runs(self) -> list[RunSummary]:
        wanted = runs_of(self._caller, self._id, self._user)
        wanted = replace(wanted, since=self._at.newest[0] - _SKEW_S, limit=500)
        page = await self._gateway.list_runs(self._caller, wanted)
        runs = list(page.runs)
        while page.next:
            page = await self._gateway.list_runs(self._caller, replace(wanted, cursor=page.next))
            runs += page.runs
        return [
            run
            for run in reversed(runs)
            if run.id not in self._found and (run.created_at, run.id) > self._resumed_at
        ]

    async def _relay(self, run_id: str) -> None:
        following = self._gateway.follow(self._caller, run_id, self._at.open[run_id])
        with suppress(NotFound):  # It has been pruned.
            async with aclosing(following) as events:
                async for event in events:
                    async with self._queueing:
                        self._at.open[run_id] = event.seq or self._at.open[run_id]
                        event_id = encode(self._at).decode() if event.seq else None
                        await self._frames.put(frame(event, event_id))
        del self._at.open[run_id]
