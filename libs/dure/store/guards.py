"""The one guard between runs. A row waits with no slot, and holds its key once it has one."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Final, NamedTuple

from sqlalchemy import bindparam, delete, literal_column, select, true, update

from dure.events import facts as f
from dure.runs.state import Holding, Run
from dure.store.db import Store
from dure.store.statements import Write, insert_into
from dure.store.tables import guards

HOLDER: Final = (guards.c.run_id == bindparam("run"), guards.c.step == bindparam("holder"))
ROW: Final = (*HOLDER, guards.c.name + literal_column("''") == bindparam("key"))
"""An expression cannot use the index of names, where one name may have a long queue."""
WAITS: Final = guards.c.slot.is_(None)
_RELEASE: Final = delete(guards).where(*ROW)
_WANT: Final = insert_into(guards)
_TELL: Final = (
    update(guards).where(*HOLDER, guards.c.ticket == bindparam("number")).values(told=true())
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


async def outstanding(store: Store, lanes: Collection[int]) -> tuple[list[str], list[Grant]]:
    """The keys that these lanes' runs wait for, and the grants that they have not recorded."""
    mine = guards.c.lane.in_(lanes) & ~guards.c.told
    grantees = select(guards.c.run_id, guards.c.step, guards.c.ticket, guards.c.lane)
    async with store.read() as connection:
        names = await connection.scalars(
            select(guards.c.name).where(mine, WAITS).distinct().limit(2_000)
        )
        untold = await connection.execute(grantees.where(mine, ~WAITS).distinct())
    return list(names), [Grant(*one) for one in untold]


async def ahead(store: Store, name: str, since: float) -> list[str]:
    async with store.read() as connection:
        earlier = select(guards.c.run_id).where(guards.c.name == name, guards.c.since < since)
        return list(await connection.scalars(earlier))
