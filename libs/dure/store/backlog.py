"""How much work waits, and for how long: the figures to scale on."""

import time
from collections import defaultdict
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from typing import NamedTuple

import msgspec
from sqlalchemy import func, select

from dure.bus import Bus
from dure.store.agents import agents
from dure.store.db import Store
from dure.store.statements import LIVE, LIVE_STATUSES, QUEUED
from dure.store.tables import runs, steps
from dure.telemetry import metrics
from dure.telemetry.spans import SERVICE_OF

# Starting from the live runs keeps a scrape's cost apart from the number that are stored.
_WAITING = (
    select(steps.c.agent, steps.c.since)
    .where(steps.c.run_id.in_(select(runs.c.id).where(LIVE)), QUEUED)
    .cte("waiting")
    .prefix_with("MATERIALIZED")
)
_BY_AGENT = select(_WAITING.c.agent, func.count(), func.min(_WAITING.c.since)).group_by("agent")
_BY_STATUS = select(runs.c.status, func.count()).where(LIVE).group_by("status")


class Waiting(NamedTuple):
    items: int = 0
    oldest_s: float = 0.0

    def and_(self, other: "Waiting") -> "Waiting":
        return Waiting(self.items + other.items, max(self.oldest_s, other.oldest_s))


class _State(msgspec.Struct):
    messages: int
    first_ts: datetime


class _Info(msgspec.Struct):
    state: _State


async def by_agent(store: Store) -> dict[str, Waiting]:
    """Steps that are ready and that no worker has acknowledged."""
    async with store.read() as connection:
        rows = await connection.execute(_BY_AGENT)
    now = time.time()
    return {agent: Waiting(count, max(now - since, 0.0)) for agent, count, since in rows if agent}


async def in_stream(bus: Bus, name: str) -> Waiting:
    """nats-py's own call leaves out the time of the first message."""
    body, _ = await bus.exchange(f"$JS.API.STREAM.INFO.{bus.subjects.stream(name)}", b"")
    state = msgspec.json.decode(body, type=_Info).state
    age_s = max(time.time() - state.first_ts.timestamp(), 0.0) if state.messages else 0.0
    return Waiting(state.messages, age_s)


def reporting(store: Store, bus: Bus) -> AbstractContextManager[None]:
    """Adds the figures to this process's metrics. Every replica reports the whole deployment."""
    return metrics.reading("backlog", partial(_gauges, store, bus))


async def _gauges(store: Store, bus: Bus) -> list[metrics.Gauge]:
    async with store.read() as connection:
        known = await connection.scalars(select(agents.c.name))
        live = dict.fromkeys(LIVE_STATUSES, 0) | dict((await connection.execute(_BY_STATUS)).all())
    per_agent = dict.fromkeys(known, Waiting()) | await by_agent(store)
    per_service = defaultdict(Waiting, dict.fromkeys([*SERVICE_OF.values(), "worker"], Waiting()))
    for agent, waiting in per_agent.items():
        service = SERVICE_OF.get(agent, "worker")
        per_service[service] = per_service[service].and_(waiting)
    if bus.nats.is_connected:
        submitted, received = await in_stream(bus, "submit"), await in_stream(bus, "inbox")
        per_service["executor"] = submitted.and_(received)
    statuses: dict[tuple[str, ...], float] = {(status,): n for status, n in live.items()}
    return [
        *_pair("service", per_service),
        *_pair("agent", per_agent),
        metrics.Gauge("dure_live_runs", "Runs that have not ended.", ("status",), statuses),
    ]


def _pair(label: str, figures: dict[str, Waiting]) -> list[metrics.Gauge]:
    return [
        metrics.Gauge(
            f"dure_{label}_backlog",
            f"Work that waits for the {label}.",
            (label,),
            {(name,): waiting.items for name, waiting in figures.items()},
        ),
        metrics.Gauge(
            f"dure_{label}_oldest_wait_seconds",
            "How long the oldest of it has waited.",
            (label,),
            {(name,): waiting.oldest_s for name, waiting in figures.items()},
        ),
    ]
