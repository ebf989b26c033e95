"""Reads across runs. A list walks an index from its cursor, whatever the store's size.

A `principal` of None means everyone's.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Final, NamedTuple

from sqlalchemy import ColumnElement, Select, Table, bindparam, exists, func, or_, select, union

from dure.events.errors import Invalid
from dure.events.files import Attempt
from dure.events.reports import RunFilter, RunPage, RunSummary
from dure.events.views import RunStatus, Status
from dure.store.agents import agents
from dure.store.db import Store, safe_text
from dure.store.statements import LIVE, QUEUED, Condition, batches
from dure.store.tables import run_files, runs, steps

_RECENT_STEPS: Final = 100
_ID_START: Final = re.compile(r"[0-9a-f]{6,24}")
_HELD: Final = (Status.REQUESTED.value, Status.ACKNOWLEDGED.value, Status.WORKING.value)
_SUMMARY: Final = [runs.c[name] for name in RunSummary.__struct_fields__]
_INDEXED: Final = {
    "conversation_id": runs.c.conversation_id,
    "status": runs.c.status,
    "agent": steps.c.agent,
    "principal": runs.c.principal,
}
_RARE: Final = 1_000
_OWNER: Final = select(runs.c.principal, runs.c.version, runs.c.status).where(
    runs.c.id == bindparam("run")
)


class Head(NamedTuple):
    principal: str
    seq: int
    status: str


class Holder(NamedTuple):
    agent: str
    principal: str
    user: str


class Load(NamedTuple):
    backlog: int
    working: int
    finished: int
    success_rate: float | None


def _owned(principal: str | None) -> list[Condition]:
    return [] if principal is None else [runs.c.principal == safe_text(principal)]


def _epoch(moment: float | datetime) -> float:
    if isinstance(moment, datetime):
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return moment


def _before(table: Table, run_id: ColumnElement[str], cursor: str | None) -> list[Condition]:
    if cursor is None:
        return []
    time, _, last = cursor.partition("_")
    if not (re.fullmatch(r"[0-9]+(\.[0-9]+)?", time) and math.isfinite(at := float(time))):
        raise Invalid("The cursor must be the `next` of the page before.")
    return [table.c.created_at <= at, or_(table.c.created_at < at, run_id < safe_text(last))]


async def _page(store: Store, query: Select[Any], limit: int) -> RunPage:
    async with store.read() as connection:
        rows = (await connection.execute(query.limit(limit + 1))).all()
    found = tuple(
        RunSummary(
            row.id, row.conversation_id, RunStatus(row.status), row.request, row.principal,
            row.user or None, row.created_at, row.ended_at,
        )
        for row in rows[:limit]
    )  # fmt: skip
    return RunPage(found, f"{found[-1].created_at!r}_{found[-1].id}" if len(rows) > limit else None)


def _newest(*conditions: Condition) -> Select[Any]:
    return select(*_SUMMARY).where(*conditions).order_by(runs.c.created_at.desc(), runs.c.id.desc())


async def list_runs(store: Store, wanted: RunFilter) -> RunPage:
    """No index covers words, so a search reads the filtered runs until its page is full."""
    text = (wanted.text or "").strip()
    if _ID_START.fullmatch(text):
        named = runs.c.id.between(text, text.ljust(24, "f"))
        if (page := await _page(store, _filtered(wanted, None, named), wanted.limit)).runs:
            return page
    words = [runs.c.request.icontains(word, autoescape=True) for word in text.split()]
    query = _filtered(wanted, await _rarest(store, wanted), *words)
    return await _page(store, query, wanted.limit)


async def count_runs(store: Store, wanted: RunFilter) -> int:
    """Counts them one by one, so lists give no total. `text` is not applied."""
    walked = None if wanted.agent else await _rarest(store, wanted)  # An agent's walk is one page.
    found = _filtered(wanted, walked).order_by(None).subquery()
    async with store.read() as connection:
        return (await connection.execute(select(func.count()).select_from(found))).scalar_one()


def _given(wanted: RunFilter) -> dict[str, str]:
    values = {name: getattr(wanted, name) for name in _INDEXED}
    return {name: safe_text(value) for name, value in values.items() if value is not None}


async def _rarest(store: Store, wanted: RunFilter) -> str | None:
    """The filter whose index is the shortest walk. SQLite has no statistics to tell."""
    given = _given(wanted)
    if len(given) < 2:
        return next(iter(given), None)
    samples = [select(1).where(_INDEXED[n] == value).limit(_RARE) for n, value in given.items()]
    counts = [select(func.count()).select_from(s.subquery()).scalar_subquery() for s in samples]
    async with store.read() as connection:
        found = dict(zip(given, (await connection.execute(select(*counts))).one(), strict=True))
    return min(found, key=found.__getitem__)


def _filtered(wanted: RunFilter, walked: str | None, *more: Condition) -> Select[Any]:
    of_run = [*more] if wanted.user is None else [*more, runs.c.user == wanted.user]
    for name, value in _given(wanted).items():
        # An expression cannot use its column's index, which leaves the one that was chosen.
        matches = (_INDEXED[name] if name == walked else _INDEXED[name] + "") == value
        if name != "agent":
            of_run.append(matches)
        elif name != walked:
            of_run.append(exists().where(steps.c.run_id == runs.c.id, matches).correlate(runs))
    if walked != "agent":
        return _newest(*of_run, *_period(wanted, runs, runs.c.id))
    # Steps carry their run's time, so the agent's index gives its runs in order.
    order = steps.c.created_at, steps.c.run_id
    theirs = (
        select(*order)
        .where(steps.c.agent == wanted.agent, *_period(wanted, steps, steps.c.run_id))
        .where(exists().where(runs.c.id == steps.c.run_id, *of_run).correlate(steps))
        .group_by(*order)
        .order_by(*(column.desc() for column in order))
        .limit(wanted.limit + 1)
    )
    return _newest(runs.c.id.in_(select(theirs.subquery().c.run_id)))


def _period(wanted: RunFilter, table: Table, run_id: ColumnElement[str]) -> list[Condition]:
    conditions = _before(table, run_id, wanted.cursor)
    if wanted.since is not None:
        conditions.append(table.c.created_at >= _epoch(wanted.since))
    if wanted.until is not None:
        conditions.append(table.c.created_at < _epoch(wanted.until))
    return conditions


async def waiting_runs(
    store: Store, principal: str | None, limit: int, cursor: str | None
) -> RunPage:
    """Blocked runs, and those that ended while the outcome of a step was unknown."""
    conditions = [*_owned(principal), *_before(runs, runs.c.id, cursor)]
    blocked = _newest(runs.c.status == RunStatus.BLOCKED.value, *conditions).limit(limit + 1)
    ids = union(
        select(blocked.subquery().c.id), select(steps.c.run_id).where(steps.c.waits == "operator")
    )
    return await _page(store, _newest(runs.c.id.in_(ids), *conditions), limit)


async def team_runs(store: Store, team: str, principal: str | None, limit: int) -> Sequence[str]:
    query = (
        select(steps.c.run_id, steps.c.created_at)
        .distinct()
        .join_from(steps, runs, runs.c.id == steps.c.run_id)
        .where(steps.c.team == team, *_owned(principal))
        .order_by(steps.c.created_at.desc())
        .limit(limit)
    )
    async with store.read() as connection:
        return (await connection.scalars(query)).all()


async def head_of(store: Store, run_id: str) -> Head | None:
    async with store.read() as connection:
        row = (await connection.execute(_OWNER, {"run": safe_text(run_id)})).first()
    return None if row is None else Head(*row)


async def journal_lengths(store: Store, run_ids: Sequence[str]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    async with store.read() as connection:
        for ids in batches(run_ids):
            some = runs.c.id.in_(ids)
            rows = await connection.execute(select(runs.c.id, runs.c.version).where(some))
            lengths |= {row.id: row.version for row in rows}
    return lengths


async def holder_of(store: Store, attempt: Attempt) -> Holder | None:
    """None unless the attempt is its step's current one, and has not ended."""
    query = (
        select(steps.c.attempt, steps.c.agent, runs.c.principal, runs.c.user)
        .join_from(steps, runs, runs.c.id == steps.c.run_id)
        .where(steps.c.run_id == safe_text(attempt.run), steps.c.id == attempt.step)
        .where(steps.c.status.in_(_HELD))
    )
    async with store.read() as connection:
        row = (await connection.execute(query)).first()
    return Holder(*row[1:]) if row and row.attempt == attempt.attempt else None


async def refers_to(store: Store, run_id: str, file_id: str) -> bool:
    query = select(run_files).filter_by(run_id=run_id, file_id=safe_text(file_id))
    async with store.read() as connection:
        return (await connection.execute(query)).first() is not None


def _recent(principal: str | None, *statuses: Status) -> ColumnElement[int]:
    """How many of an agent's latest steps ended so."""
    older = steps.alias()
    horizon = (
        select(older.c.created_at)
        .where(older.c.agent == agents.c.name)
        .order_by(older.c.created_at.desc())
        .limit(1)
        .offset(_RECENT_STEPS - 1)
        .correlate(agents)
    )
    query = select(func.count()).where(
        steps.c.agent == agents.c.name,
        steps.c.created_at >= func.coalesce(horizon.scalar_subquery(), 0),
        steps.c.status.in_([status.value for status in statuses]),
    )
    if principal is not None:
        owner = select(runs.c.principal).where(runs.c.id == steps.c.run_id).correlate(steps)
        query = query.where(owner.scalar_subquery() == principal)
    return query.correlate(agents).scalar_subquery()


async def agent_loads(store: Store, names: Sequence[str], principal: str | None) -> dict[str, Load]:
    live = select(runs.c.id).where(LIVE, *_owned(principal))
    at_work = steps.c.status.in_(_HELD[1:])
    now = (
        select(steps.c.agent, func.count().filter(QUEUED), func.count().filter(at_work))
        .where(steps.c.run_id.in_(live))
        .group_by(steps.c.agent)
    )
    past = select(
        agents.c.name,
        _recent(principal, Status.DONE, Status.VERIFIED),
        _recent(principal, Status.FAILED),
    ).where(agents.c.name.in_(names))
    async with store.read() as connection:
        open_steps = {row[0]: row[1:] for row in await connection.execute(now)}
        outcomes = (await connection.execute(past)).all()
    loads: dict[str, Load] = defaultdict(lambda: Load(0, 0, 0, None))
    for name, good, bad in outcomes:
        backlog, working = open_steps.get(name, (0, 0))
        loads[name] = Load(
            backlog, working, good + bad, good / (good + bad) if good + bad else None
        )
    return loads
