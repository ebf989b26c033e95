"""Publishes what a decision came to, once it is committed."""

import time
from collections.abc import Iterable
from typing import Final

from msgspec.structs import replace
from nats.aio.msg import Msg

from dure.bus import Bus
from dure.bus.client import Outgoing
from dure.events import facts as f
from dure.events.base import encode
from dure.events.errors import Problem
from dure.events.subjects import SAFE_TOKEN, agent_token
from dure.events.views import RunUpdate, RunView
from dure.events.work import Verdict
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Signal
from dure.store.commits import Change

_SIGNALS_MAX: Final = 500


class Sender:
    """Collects messages until `flush`."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._subjects = bus, bus.subjects
        self._outgoing: list[Outgoing] = []
        self.confirmations = f"{bus.nats.new_inbox()}.*"
        self._unconfirmed: dict[str, float] = {}
        self.confirmed: dict[str, float] = {}
        """Runs whose result the bus has stored, with the `due_at` that may now be cleared."""

    async def flush(self) -> None:
        outgoing, self._outgoing = self._outgoing, []
        await self._bus.send_all(outgoing)

    def work(self, d: Decision) -> None:
        for one in d.dispatches:
            subject = self._subjects.work(agent_token(one.agent), one.queue, one.name)
            self._outgoing.append((subject, "", one.request))
        for verdict in d.verdicts:
            self.verdict(*verdict)

    def events(self, d: Decision, change: Change) -> None:
        subject = self._subjects.events(d.run.accepted.principal, d.run_id)
        outgoing, limit = self._outgoing, self._bus.message_bytes
        for notice in d.notices:
            outgoing.append((subject, "", encode(notice)))
        for fact, data in zip(change.facts, change.encoded, strict=True):
            private = len(data) > limit or type(fact) is f.CheckpointSaved
            outgoing.append((subject, "", encode(f.public(fact)) if private else data))

    def update(self, view: RunView, settles: float | None) -> None:
        """`settles` is the `due_at` that stands until the bus confirms that it has the result."""
        subject = self._subjects.updates(view.principal, view.id)
        self._outgoing.append((subject, "", encode(RunUpdate(view))))
        if view.status.ended:
            if settles is not None:
                self._unconfirmed[view.id] = settles
            reply, data = (
                f"{self.confirmations[:-1]}{view.id}",
                _fitted(view, self._bus.message_bytes),
            )
            self._outgoing.append((self._subjects.results(view.principal), reply, data))

    def reject(
        self, principal: str, run_id: str, submission_id: str | None, problem: Problem
    ) -> None:
        notice = f.RunRejected(problem, submission_id, run=run_id, at=time.time())
        self._outgoing += [
            (self._subjects.events(principal, run_id), "", encode(notice)),
            (self._subjects.updates(principal, run_id), "", encode(RunUpdate(problem=problem))),
        ]

    def verdict(self, agent: str, worker: str, verdict: Verdict) -> None:
        if SAFE_TOKEN.fullmatch(worker):
            self._outgoing.append((self._subjects.verdicts(agent, worker), "", encode(verdict)))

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
