"""Gives free keys to those that have waited longest."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from itertools import count
from typing import Any, Final, NamedTuple

from sqlalchemy import bindparam, func, select, update

from dure.store.guards import HOLDER, ROW, WAITS, Grant
from dure.store.statements import Statement
from dure.store.tables import guards

Execute = Callable[[Statement, Sequence[dict[str, Any]]], Awaitable[list[Any]]]
"""Runs a statement once for each set of values, and returns the rows of all."""

_LOOK_AHEAD: Final = 32
"""Waiters tried beyond a key's free slots, as those in front may lack another of their keys."""


class Waiter(NamedTuple):
    run_id: str
    step: str
    name: str
    slot: int | None
    capacity: int
    refuse: bool
    ticket: int
    lane: int
    since: float


_COLUMNS: Final = [guards.c[name] for name in Waiter._fields]
_NAMED: Final = guards.c.name == bindparam("key")
_SIBLING: Final = guards.alias()
_KEYS: Final = select(func.count()).where(
    _SIBLING.c.run_id == guards.c.run_id, _SIBLING.c.step == guards.c.step
)
_HOLDERS: Final = select(func.count()).where(
    _SIBLING.c.name == bindparam("key"), _SIBLING.c.slot >= 0
)
_FREE: Final = (
    select(guards.c.name, guards.c.capacity - _HOLDERS.scalar_subquery())
    .where(_NAMED, WAITS)
    .limit(1)
)
_QUEUE: Final = (
    select(*_COLUMNS, _KEYS.scalar_subquery())
    .where(_NAMED, WAITS)
    .order_by(guards.c.since, guards.c.ticket)
    .limit(bindparam("front", 0))
)
_OF_HOLDER: Final = select(*_COLUMNS).where(*HOLDER)
_TAKEN: Final = select(guards.c.name, guards.c.slot).where(_NAMED, guards.c.slot >= 0)
_GIVE: Final = update(guards).where(*ROW).values(slot=bindparam("free"))


async def wanted(execute: Execute, names: Collection[str]) -> dict[str, int]:
    """How many slots are free, for each of these keys that anybody waits for."""
    return {row[0]: max(row[1], 0) for row in await execute(_FREE, [{"key": n} for n in names])}


async def grant(execute: Execute, free: Mapping[str, int]) -> list[Grant]:
    """Gives each waiter all of its keys, or none. Only one may run at a time."""
    wishes = await _wishes(execute, free)
    taken: dict[str, set[int]] = {key.name: set() for keys in wishes for key in keys}
    for name, slot in await execute(_TAKEN, [{"key": name} for name in taken]):
        taken[name].add(slot)
    grants, slots = assign(wishes, taken)
    await execute(_GIVE, slots)
    return grants


async def _wishes(execute: Execute, free: Mapping[str, int]) -> list[list[Waiter]]:
    """For the first waiters of these keys, oldest first, all the rows that each waits with."""
    wishes: dict[tuple[str, str], list[Waiter]] = {}
    fronts = [{"key": name, "front": slots + _LOOK_AHEAD} for name, slots in free.items()]
    for *row, keys in await execute(_QUEUE, fronts):
        wishes[row[0], row[1]] = [Waiter(*row)] if keys == 1 else []
    several = [{"run": run, "holder": step} for (run, step), rows in wishes.items() if not rows]
    for one in map(Waiter._make, await execute(_OF_HOLDER, several)):
        if one.slot is None:
            wishes[one.run_id, one.step].append(one)
    return sorted(filter(None, wishes.values()), key=lambda keys: (keys[0].since, keys[0].ticket))


def assign(
    wishes: list[list[Waiter]], taken: dict[str, set[int]]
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
