"""Publishes what a decision came to, once it is committed."""

import time
from collections.abc import Iterable
from typing import Final

from msgspec.structs import replace
from nats.aio.msg import Msg

from dure.bus import Bus
from dure.events import facts as f
from dure.events.base import encode
from dure.events.errors import Problem
from dure.events.subjects import SAFE_TOKEN, agent_token
from dure.events.views import RunUpdate, RunView
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Signal
from dure.store.commits import Change

_SIGNALS_MAX: Final = 500


class Sender:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self.confirmations = f"{bus.nats.new_inbox()}.*"
        self._unconfirmed: dict[str, float] = {}
        self.confirmed: dict[str, float] = {}
        """Runs whose result the bus has stored, with the `due_at` that may now be cleared."""

    async def work(self, d: Decision) -> None:
        bus = self._bus
        for one in d.dispatches:
            await bus.send(
                bus.subjects.work(agent_token(one.agent), one.queue, one.name), one.request
            )
        for agent, worker, verdict in d.verdicts:
            if SAFE_TOKEN.fullmatch(worker):
                await bus.publish(bus.subjects.verdicts(agent, worker), verdict)

    async def events(self, d: Decision, change: Change) -> None:
        bus = self._bus
        subject, limit = bus.subjects.events(d.run.accepted.principal, d.run_id), bus.message_bytes
        for notice in d.notices:
            await bus.publish(subject, notice)
        for fact, data in zip(change.facts, change.encoded, strict=True):
            if len(data) > limit or type(fact) is f.CheckpointSaved:
                await bus.publish(subject, f.public(fact))
            else:
                await bus.send(subject, data)

    async def update(self, view: RunView, settles: float | None) -> None:
        """`settles` is the `due_at` that stands until the bus confirms that it has the result."""
        bus = self._bus
        await bus.publish(bus.subjects.updates(view.principal, view.id), RunUpdate(view))
        if view.status.ended:
            if settles is not None:
                self._unconfirmed[view.id] = settles
            reply = f"{self.confirmations[:-1]}{view.id}"
            await bus.send(
                bus.subjects.results(view.principal), _fitted(view, bus.message_bytes), reply
            )

    async def on_confirmation(self, message: Msg) -> None:
        run_id = message.subject.rpartition(".")[2]
        due_at = self._unconfirmed.pop(run_id, None)
        if due_at is not None and message.data and b'"error"' not in message.data:
            self.confirmed[run_id] = due_at

    async def signals(self, signals: Iterable[tuple[int, Signal]]) -> None:
        lanes: dict[int, list[Signal]] = {}
        for lane, signal in signals:
            lanes.setdefault(lane, []).append(signal)
        for lane, waiting in lanes.items():
            for start in range(0, len(waiting), _SIGNALS_MAX):
                data = encode(waiting[start : start + _SIGNALS_MAX])
                await self._bus.send(self._bus.subjects.ticks(lane), data)


async def reject(
    bus: Bus, principal: str, run_id: str, submission_id: str | None, problem: Problem
) -> None:
    notice = f.RunRejected(problem, submission_id, run=run_id, at=time.time())
    await bus.publish(bus.subjects.events(principal, run_id), notice)
    await bus.publish(bus.subjects.updates(principal, run_id), RunUpdate(problem=problem))


def _fitted(view: RunView, limit: int) -> bytes:
    """Drops outputs, then steps, then the end of the answer, until the result fits."""
    data = encode(view)
    if len(data) > limit:
        steps = tuple(replace(step, output=None) for step in view.steps)
        data = encode(view := replace(view, steps=steps, truncated=True))
    if len(data) > limit:
        data = encode(view := replace(view, steps=(), request=""))
    if len(data) > limit:
        answer, error = (text and text[: limit // 200] for text in (view.answer, view.error))
        data = encode(replace(view, answer=answer, error=error, files=()))
    return data
