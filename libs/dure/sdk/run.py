"""A caller's handle on one run."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any, Final, Literal

from msgspec.structs import replace

from dure.events import commands
from dure.events.errors import Unavailable
from dure.events.facts import Event, Fact, PlanAdopted, RunClassified, RunEnded, RunReopened
from dure.events.views import RunView
from dure.sdk.watching import at_rest

if TYPE_CHECKING:
    from collections.abc import AsyncGenerator

    from dure.sdk.client import Client

_POLL_S: Final = 3.0
"""Updates and events are not kept by the bus, so a long silence is checked against SQL."""
_POLL_MAX_S: Final = 20.0


class Run:
    def __init__(self, client: "Client", run_id: str, view: RunView | None = None) -> None:
        self.id = run_id
        self._client = client
        self._view = view

    @property
    def view(self) -> RunView:
        """The run as last seen."""
        assert self._view, "Call read() first."
        return self._view

    @property
    def _owner(self) -> "Client":
        """An operator follows someone else's run on that principal's subjects."""
        mine = self._view is None or self._view.principal == self._client.principal
        return self._client if mine else self._client.acting_as(self.view.principal)

    async def read(self) -> RunView:
        return self._saw(await self._client.command(commands.ReadRun(self.id), RunView))

    async def result(self) -> RunView:
        """Waits for the end, through any questions, and fetches outputs that were stored."""
        view = await self._until(lambda view: view.status.ended)
        if not any(step.stored for step in view.steps):
            return view
        load = self._client.transfer.load
        steps = [
            replace(step, output=await load(step.stored)) if step.stored else step
            for step in view.steps
        ]
        return replace(view, steps=tuple(steps))

    async def wait(self) -> RunView:
        """Waits until the run ends or blocks."""
        return await self._until(at_rest)

    async def _until(self, reached: Callable[[RunView], bool]) -> RunView:
        watch = await self._owner.watch(self.id)
        try:
            if watch.view is None:
                watch.offer(await self.read())
            poll_s = _POLL_S
            while not reached(view := self._saw(watch.view or self.view)):
                if not await watch.changed(poll_s):
                    poll_s = min(poll_s * 1.5, _POLL_MAX_S)
                    with suppress(Unavailable):
                        watch.offer(await self.read())
            return view
        finally:
            await watch.release()

    def _saw(self, view: RunView) -> RunView:
        if self._view is None or view.seq >= self._view.seq:
            self._view = view
        return self._view

    async def journal(self, seq: int = 0) -> list[Fact]:
        facts: list[Fact] = await self._client.command(
            commands.ReadJournal(self.id, seq), list[Fact]
        )
        return facts

    async def events(self, seq: int = 0) -> "AsyncGenerator[Event, None]":
        """Each fact after `seq` once and in order, with live progress between, until the end."""
        live: asyncio.Queue[Event] = asyncio.Queue()
        bus = self._client.bus
        subject = bus.subjects.events(self._owner.principal, self.id)
        async with bus.listen(subject, Event, lambda _, event: live.put_nowait(event)):
            ended = seq > 0 and (await self.read()).status.ended
            batch: list[Any] = await self.journal(seq)
            while True:
                for event in batch:
                    seq = event.seq or seq
                    if isinstance(event, RunEnded | RunReopened):
                        ended = isinstance(event, RunEnded)
                    yield event
                if ended:
                    return
                batch = await self._next_events(live, seq)

    async def _next_events(self, live: asyncio.Queue[Event], seq: int) -> list[Any]:
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_S):
                event = await live.get()
            if event.seq <= seq + 1:
                return [event] if event.seq in (0, seq + 1) else []
        with suppress(Unavailable):
            return await self.journal(seq)
        return []

    async def routed(self) -> "Run":
        """Once the message is understood: the run whose question it answered, or else this one."""
        events: AsyncIterator[Event]
        async with aclosing(self.events()) as events:
            async for event in events:
                if isinstance(event, PlanAdopted | RunClassified):
                    if isinstance(event, RunClassified) and event.resumes:
                        break
                    return self
        resumed = (await self.result()).resumed
        return await self._client.run(resumed) if resumed else self

    async def answer(
        self,
        text: str | None = None,
        *,
        values: dict[str, Any] | None = None,
        question_id: str | None = None,
    ) -> RunView:
        return await self.steer(commands.Answer(self.id, None, question_id, values, text))

    async def cancel(self, reason: str = "") -> RunView:
        return await self.steer(commands.Cancel(self.id, reason=reason))

    async def retry(self, from_step: str | None = None) -> RunView:
        return await self.steer(commands.Retry(self.id, from_step=from_step))

    async def resolve(
        self, step: str, choice: Literal["retry", "done", "skip"], output: Any = None
    ) -> RunView:
        """For operators: settles a step whose outcome is unknown."""
        return await self.steer(commands.Resolve(self.id, step=step, choice=choice, output=output))

    async def feedback(self, good: bool, step: str | None = None, comment: str = "") -> RunView:
        return await self.steer(commands.Feedback(self.id, good=good, step=step, comment=comment))

    async def steer(self, command: commands.Steering) -> RunView:
        command = replace(command, id=command.id or secrets.token_hex(8))
        return self._saw(await self._client.command(command, RunView))
