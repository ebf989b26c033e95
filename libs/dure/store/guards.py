"""The one guard between runs. A row waits with no slot, and holds its key once it has one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from typing import Any, Final, NamedTuple

from sqlalchemy import bindparam, delete, func, select, true, tuple_, update
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events import facts as f
from dure.runs.state import Holding, Run
from dure.store.db import Store
from dure.store.statements import Write, insert_into
from dure.store.tables import guards

_WAITERS_MAX: Final = 400
_LOOK_AHEAD: Final = 32
"""Waiters tried beyond a key's free slots, as those in front may lack another of their keys."""
_GRANT_LOCK: Final = 0x64757265

_HOLDER: Final = (guards.c.run_id == bindparam("run"), guards.c.step == bindparam("holder"))
_ROW: Final = (*_HOLDER, guards.c.name == bindparam("key"))
_WAITS: Final = guards.c.slot.is_(None)
_RELEASE: Final = delete(guards).where(*_ROW)
_WANT: Final = insert_into(guards)
_TELL: Final = (
    update(guards).where(*_HOLDER, guards.c.ticket == bindparam("number")).values(told=true())
)


Committed = Iterable[tuple[Run, Sequence[f.Fact]]]
Rows = list[dict[str, Any]]


class Grant(NamedTuple):
    run: str
    step: str
    ticket: int
    lane: int
    denied: str | None = None


def row(run: Run, holder: str | None, holding: Holding, key: f.Key) -> dict[str, Any]:
    """A conversation's runs take their turns in the order that they arrived."""
    return {
        "run_id": run.id,
        "step": holder or "",
        "name": key.name,
        "slot": None,
        "told": False,
        "capacity": key.capacity,
        "refuse": key.refuse,
        "ticket": holding.ticket,
        "lane": run.accepted.lane,
        "since": holding.since if holder else run.accepted.at,
    }


def changes(committed: Committed) -> tuple[Rows, Rows, Rows]:
    """The rows to delete, to add, and to mark as told, in that order."""
    released: Rows = []
    wanted: Rows = []
    told: Rows = []
    for run, facts in committed:
        for fact in facts:
            if type(fact) is f.KeysReleased:
                released += [
                    {"run": run.id, "holder": fact.step or "", "key": key} for key in fact.names
                ]
            elif type(fact) is f.KeysGranted:
                told.append({"run": run.id, "holder": fact.step or "", "number": fact.ticket})
            elif type(fact) is f.KeysWanted:
                holding = run.holdings.get(fact.step)
                if holding and holding.ticket == fact.seq:
                    rows = (row(run, fact.step, holding, key) for key in fact.keys)
                    wanted += (one if holding.wanted else one | {"slot": 0} for one in rows)
    return released, wanted, told


def writes(committed: Committed) -> Iterable[Write]:
    return zip((_RELEASE, _WANT, _TELL), changes(committed), strict=True)


async def grant(store: Store, names: Collection[str]) -> list[Grant]:
    """Gives the longest waiters for these keys all of their keys, or none."""
    async with store.write() as connection:
        if store.postgres:
            await connection.execute(select(func.pg_advisory_xact_lock(_GRANT_LOCK)))
        waiters = await _waiters(connection, list(names))
        if not waiters:
            return []
        taken = await _taken(connection, {one.name for one in waiters})
        wishes = await _wishes(connection, _hopeful(waiters, taken))
        if others := {one.name for keys in wishes for one in keys} - taken.keys():
            taken |= await _taken(connection, others)
        grants, slots = assign(wishes, taken)
        if slots:
            await connection.execute(
                update(guards).where(*_ROW).values(slot=bindparam("free")), slots
            )
    return grants


async def _waiters(connection: AsyncConnection, names: list[str]) -> list[Any]:
    queue = select(guards).where(_WAITS).limit(_WAITERS_MAX)
    found = list(await connection.execute(queue.where(guards.c.name.in_(names))))
    if len(found) == _WAITERS_MAX:
        in_order = queue.order_by(guards.c.since, guards.c.ticket)
        found = [
            one
            for name in names
            for one in await connection.execute(in_order.where(guards.c.name == name))
        ]
    return sorted(found, key=lambda one: (one.since, one.ticket))


async def _taken(connection: AsyncConnection, names: set[str]) -> dict[str, set[int]]:
    taken: dict[str, set[int]] = {name: set() for name in names}
    held = select(guards.c.name, guards.c.slot).where(guards.c.name.in_(names), guards.c.slot >= 0)
    for name, slot in await connection.execute(held):
        taken[name].add(slot)
    return taken


def _hopeful(waiters: list[Any], taken: dict[str, set[int]]) -> list[tuple[str, str]]:
    tried: dict[str, int] = defaultdict(int)
    holders = []
    for one in waiters:
        free = one.capacity - len(taken[one.name])
        tried[one.name] += 1
        if one.refuse or (free > 0 and tried[one.name] <= free + _LOOK_AHEAD):
            holders.append((one.run_id, one.step))
    return list(dict.fromkeys(holders))[:4_000]


async def _wishes(connection: AsyncConnection, holders: list[tuple[str, str]]) -> list[list[Any]]:
    """All the rows that each of these waits with."""
    wishes: dict[tuple[str, str], list[Any]] = {holder: [] for holder in holders}
    if holders:
        theirs = tuple_(guards.c.run_id, guards.c.step).in_(holders)
        for one in await connection.execute(select(guards).where(theirs, _WAITS)):
            wishes[one.run_id, one.step].append(one)
    return [keys for keys in wishes.values() if keys]


def assign(
    wishes: list[list[Any]], taken: dict[str, set[int]]
) -> tuple[list[Grant], list[dict[str, Any]]]:
    """A key that refuses is denied to all but its first asker, even while that one waits."""
    grants, slots = [], []
    spoken_for: set[str] = set()
    for keys in wishes:
        first = keys[0]
        lacking = [key for key in keys if len(taken[key.name]) >= key.capacity]
        denied = [
            key.name for key in keys if key.refuse and (key in lacking or key.name in spoken_for)
        ]
        if denied:
            grants.append(Grant(first.run_id, first.step, first.ticket, first.lane, denied[0]))
            continue
        spoken_for.update(key.name for key in keys)
        if not lacking:
            grants.append(Grant(first.run_id, first.step, first.ticket, first.lane))
            for key in keys:
                free = next(slot for slot in count() if slot not in taken[key.name])
                taken[key.name].add(free)
                slots.append({"run": key.run_id, "holder": key.step, "key": key.name, "free": free})
    return grants, slots


async def outstanding(store: Store, lanes: Collection[int]) -> tuple[list[str], list[Grant]]:
    """The keys that these lanes' runs wait for, and the grants that they have not recorded."""
    mine = guards.c.lane.in_(lanes) & ~guards.c.told
    grantees = select(guards.c.run_id, guards.c.step, guards.c.ticket, guards.c.lane)
    async with store.read() as connection:
        names = await connection.scalars(
            select(guards.c.name).where(mine, _WAITS).distinct().limit(2_000)
        )
        untold = await connection.execute(grantees.where(mine, ~_WAITS).distinct())
    return list(names), [Grant(*one) for one in untold]


async def ahead(store: Store, name: str, since: float) -> list[str]:
    async with store.read() as connection:
        earlier = select(guards.c.run_id).where(guards.c.name == name, guards.c.since < since)
        return list(await connection.scalars(earlier))
