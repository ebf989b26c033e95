"""What a caller can do, whatever the protocol. Another principal's run or file is not found."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from mimetypes import guess_type
from typing import Any, Final

from msgspec.structs import replace

from dure.bus import Bus, Lifecycle
from dure.events.commands import Command, Resolve, Steering, Submission
from dure.events.errors import TooLarge
from dure.events.facts import Event, Fact, RunEnded, RunReopened
from dure.events.hub import HubCall
from dure.events.reports import RunFilter, RunPage
from dure.events.values import FileRef
from dure.events.views import RunStatus, RunView
from dure.gateway.access import Caller, Keyring, operator_token
from dure.gateway.admission import Admission
from dure.gateway.arrivals import Arrivals
from dure.gateway.recent import Recent
from dure.gateway.stored import Followed, StoredRun, no_such_run
from dure.sdk import Client, Run
from dure.store import files, listing
from dure.store.db import Store
from dure.store.runs import read_journal

_ACCEPT_S: Final = 20.0
_ROUTE_S: Final = 20.0
_HUB_S: Final = 30.0


def _within_reach(caller: Caller, wanted: RunFilter) -> RunFilter:
    return wanted if caller.operator else replace(wanted, principal=caller.principal)


class Gateway:
    def __init__(self, store: Store, bus: Bus, life: Lifecycle) -> None:
        self.settings, self.store, self.bus, self.life = bus.settings, store, bus, life
        self.keyring = Keyring(store, operator_token(bus.settings))
        self.authenticate = self.keyring.authenticate
        self.admission = Admission(bus)
        self.arrivals = Arrivals(bus)
        self._client = Client(bus=bus)
        self._followed = Followed(store)
        self._recent = Recent()
        self._holds: set[asyncio.Timeout] = set()

    async def submit(
        self, caller: Caller, submission: Submission, traceparent: str | None = None
    ) -> RunView:
        """Returns once the run is in SQL."""
        client = self._client.acting_as(caller.principal)
        with self.admission.admitting(caller.principal):
            run = await client.start(submission, traceparent, _ACCEPT_S)
        await self._recent.add(client, run.view)
        return run.view

    async def converse(
        self, caller: Caller, submission: Submission, traceparent: str | None = None
    ) -> RunView:
        """A message that answers a question gives the run it resumed, unless it has to queue."""
        run_id = (await self.submit(caller, submission, traceparent)).id
        async with self.holding(_ROUTE_S):
            run_id = (await (await self._run(caller, run_id)).routed()).id
        return await self.read(caller, run_id)

    async def read(self, caller: Caller, run_id: str) -> RunView:
        return await (await self._run(caller, run_id)).read()

    async def wait(self, caller: Caller, run_id: str, timeout_s: float) -> RunView:
        """Until the run ends or blocks, or else as it is when the time is up."""
        heard = self._recent.take(run_id)
        run = await self._run(caller, run_id, heard.principal if heard else None)
        if heard and heard.status is RunStatus.COMPLETED and not heard.truncated:
            return heard
        view = None
        if timeout_s:
            async with self.holding(timeout_s):
                view = await run.wait()
            await self.keyring.confirm(caller)
        return view if view and not view.truncated else await run.read()

    async def journal(self, caller: Caller, run_id: str) -> list[Fact]:
        if not (facts := await (await self._run(caller, run_id)).journal()):
            raise no_such_run(run_id)
        return facts

    async def has_more(self, caller: Caller, run_id: str, after: int) -> bool:
        """False once the run has ended, and `after` is at or past its end."""
        head = await listing.head_of(self.store, run_id)
        if head is None or caller.reach not in (None, head.principal):
            raise no_such_run(run_id)
        if not RunStatus(head.status).ended:
            return True
        facts = await read_journal(self.store, run_id, after)
        return any(isinstance(fact, RunEnded) for fact in facts)

    async def follow(
        self, caller: Caller, run_id: str, after: int = 0
    ) -> AsyncGenerator[Event, None]:
        """Each fact after `after` once and in order, with live progress, up to `run.ended`."""
        if after and not await self.has_more(caller, run_id, after):
            return
        run = await self._run(caller, run_id)
        # Facts can follow the end, such as feedback. They are told only if the run opens again.
        held: list[Event] | None = None
        with self._followed.including(run_id):
            async with aclosing(run.events(after)) as events:
                async for event in events:
                    if held is not None and not isinstance(event, RunReopened):
                        held.append(event)
                        continue
                    await self.keyring.confirm(caller)
                    for due in (*(held or ()), event):
                        yield due
                    held = [] if isinstance(event, RunEnded) else None

    async def steer(self, caller: Caller, command: Steering) -> RunView:
        if isinstance(command, Resolve):
            caller.require("operator")
        await self._run(caller, command.run)
        self._recent.take(command.run)
        return await Run(self._client.acting_as(caller.speaker), command.run).steer(command)

    async def command(self, caller: Caller, command: Command, kind: Any) -> Any:
        """For memory and scopes."""
        return await self._client.acting_as(caller.principal).command(command, kind)

    async def list_runs(self, caller: Caller, wanted: RunFilter) -> RunPage:
        return await listing.list_runs(self.store, _within_reach(caller, wanted))

    async def count_runs(self, caller: Caller, wanted: RunFilter) -> int:
        return await listing.count_runs(self.store, _within_reach(caller, wanted))

    async def upload(
        self,
        caller: Caller,
        data: AsyncIterable[bytes],
        name: str,
        media_type: str,
        user: str | None = None,
    ) -> FileRef:
        """Without a media type, the name decides."""
        media_type = media_type or guess_type(name)[0] or "application/octet-stream"

        async def within_limit() -> AsyncIterator[bytes]:
            size = 0
            async for piece in data:
                size += len(piece)
                self.check_file_size(size)
                yield piece

        return await files.put_stream(
            self.store, caller.principal, user, name, media_type, within_limit()
        )

    def check_file_size(self, size: int) -> None:
        if size > (most := self.settings.file_bytes):
            raise TooLarge(f"A file may have {most:,} bytes. Split it, or raise file_bytes.")

    async def download(self, caller: Caller, file_id: str) -> tuple[FileRef, AsyncIterator[bytes]]:
        ref = await files.find_file(self.store, file_id, caller.reach)
        return ref, files.read_file(self.store, ref.id)

    async def hub(self, caller: Caller, call: HubCall, kind: Any) -> Any:
        return await self.bus.call(self.bus.subjects.hub(caller.speaker), call, kind, _HUB_S)

    @asynccontextmanager
    async def holding(self, timeout_s: float | None) -> AsyncIterator[None]:
        """Leaves the block quietly when the time is up, or when the gateway stops."""
        hold = asyncio.timeout(0 if self.life.stopping.is_set() else timeout_s)
        try:
            async with hold:
                self._holds.add(hold)
                yield
        except TimeoutError:
            if not hold.expired():
                raise
        finally:
            self._holds.discard(hold)

    def release_holds(self) -> None:
        for hold in self._holds:
            if not hold.expired():
                hold.reschedule(0)

    async def _run(self, caller: Caller, run_id: str, owner: str | None = None) -> StoredRun:
        if owner is None and (head := await listing.head_of(self.store, run_id)):
            owner = head.principal
        if owner is None or caller.reach not in (None, owner):
            raise no_such_run(run_id)
        return StoredRun(self._client.acting_as(owner), self.store, self._followed, run_id)
