"""What the hub has learned. All of it derives from the journal, and can be learned again."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Final, NamedTuple

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    bindparam,
    delete,
    func,
    or_,
    select,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.store.agents import hub_revisions, next_revision
from dure.store.db import SafeText, Store, metadata
from dure.store.statements import upsert
from dure.store.tables import runs

MEMORIES_AN_AGENT: Final = 20
MEMORIES_AN_OWNER: Final = 200

weights = Table(
    "learned_weights",
    metadata,
    Column("sender", SafeText, primary_key=True, comment="Empty for the agent's whole record"),
    Column("agent", SafeText, primary_key=True),
    Column("weight", Double, nullable=False),
    Column("successes", Integer, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("capability", LargeBinary),
    Column("model", SafeText, comment="That embedded the capability"),
    Column("revision", BigInteger, nullable=False, index=True),
)
memories = Table(
    "learned_memories",
    metadata,
    Column("run_id", Text, ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    Column("step", SafeText, primary_key=True),
    Column("principal", Text, nullable=False),
    Column("user", SafeText, nullable=False, comment="Empty for none"),
    Column("agent", SafeText, nullable=False),
    Column("input", SafeText, nullable=False),
    Column("output", SafeText, nullable=False),
    Column("succeeded", Boolean, nullable=False),
    Column("vector", LargeBinary),
    Column("model", SafeText),
    Column("at", Double, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
    Index("learned_memories_by_owner", "principal", "user", "at"),
)
learned_runs = Table(
    "learned_runs",
    metadata,
    Column("run_id", Text, ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    Column("seq", Integer, nullable=False, comment="Of the last fact that was learned from"),
)


class Owner(NamedTuple):
    principal: str
    user: str


class Weight(NamedTuple):
    sender: str
    agent: str
    weight: float
    successes: int = 0
    failures: int = 0
    capability: bytes | None = None
    model: str | None = None


class Memory(NamedTuple):
    run_id: str
    step: str
    principal: str
    user: str
    agent: str
    input: str
    output: str
    succeeded: bool
    vector: bytes | None
    model: str | None
    at: float


class Unlearned(NamedTuple):
    """An ended run whose facts after `learned`, up to `version`, have not been learned from."""

    id: str
    learned: int
    version: int
    updated_at: float


class Marks(NamedTuple):
    revision: int
    """Rises with every write."""
    epoch: int
    """Rises when rows are deleted, so that replicas read everything again."""
    through: int
    """The runs that ended well before this time are learned."""


async def read_marks(connection: AsyncConnection) -> Marks:
    found: dict[str, int] = dict((await connection.execute(select(hub_revisions))).all())
    return Marks(*(found.get(f"learning_{name}", 0) for name in Marks._fields))


async def lock(store: Store, connection: AsyncConnection) -> Marks:
    """Makes this the one transaction that writes. The revision returned is its own."""
    await next_revision(store, connection, "learning_revision")
    return await read_marks(connection)


async def mark_through(store: Store, connection: AsyncConnection, time: float) -> None:
    row = {"name": "learning_through", "revision": int(time)}
    await upsert(store, connection, hub_revisions, [row])


async def unlearned(connection: AsyncConnection, since: float, limit: int) -> list[Unlearned]:
    """Oldest first. A bare plan made no routing decision, so it counts only once it is rated."""
    learned = func.coalesce(learned_runs.c.seq, 0)
    query = (
        select(runs.c.id, learned, runs.c.version, runs.c.updated_at)
        .outerjoin(learned_runs)
        .where(runs.c.updated_at >= since, runs.c.ended_at.is_not(None), learned < runs.c.version)
        .where(or_(runs.c.request != "", runs.c.updated_at > runs.c.ended_at))
        .order_by(runs.c.updated_at)
        .limit(limit)
    )
    return [Unlearned(*row) for row in await connection.execute(query)]


async def claim(store: Store, connection: AsyncConnection, batch: Sequence[Unlearned]) -> set[str]:
    """Under `lock`. Marks the runs as learned, except those that another replica got to first."""
    query = (
        select(runs.c.id, func.coalesce(learned_runs.c.seq, 0))
        .outerjoin(learned_runs)
        .where(runs.c.id.in_([run.id for run in batch]))
    )
    present = dict((await connection.execute(query)).all())
    won = [run for run in batch if present.get(run.id) == run.learned]
    await upsert(store, connection, learned_runs, [{"run_id": r.id, "seq": r.version} for r in won])
    return {run.id for run in won}


async def read_weights(
    connection: AsyncConnection, after: int = 0, agents: Collection[str] | None = None
) -> list[Weight]:
    query = select(*(weights.c[name] for name in Weight._fields)).where(weights.c.revision > after)
    if agents is not None:
        query = query.where(weights.c.agent.in_(agents))
    return [Weight(*row) for row in await connection.execute(query)]


async def save(
    store: Store,
    connection: AsyncConnection,
    revision: int,
    changed: Iterable[Weight],
    remembered: Collection[Memory],
) -> None:
    stamp = {"revision": revision}
    await upsert(store, connection, weights, [row._asdict() | stamp for row in changed])
    await upsert(store, connection, memories, [row._asdict() | stamp for row in remembered])
    for owner in {Owner(row.principal, row.user) for row in remembered}:
        await _trim(connection, owner)


async def _trim(connection: AsyncConnection, owner: Owner) -> None:
    key = memories.c.run_id, memories.c.step
    query = select(memories.c.agent, *key).filter_by(**owner._asdict())
    kept: Counter[str] = Counter()
    old = []
    for agent, run, step in await connection.execute(query.order_by(memories.c.at.desc())):
        if kept[agent] < MEMORIES_AN_AGENT and kept.total() < MEMORIES_AN_OWNER:
            kept[agent] += 1
        else:
            old.append({"run": run, "name": step})
    if old:
        one = delete(memories).filter_by(run_id=bindparam("run"), step=bindparam("name"))
        await connection.execute(one, old)


async def read_memories(connection: AsyncConnection, owner: Owner) -> list[Memory]:
    """Newest first."""
    query = select(*(memories.c[name] for name in Memory._fields)).filter_by(**owner._asdict())
    return [Memory(*row) for row in await connection.execute(query.order_by(memories.c.at.desc()))]


async def owners_changed(connection: AsyncConnection, after: int) -> set[Owner]:
    query = select(memories.c.principal, memories.c.user).where(memories.c.revision > after)
    return {Owner(*row) for row in await connection.execute(query)}


async def count_memories(connection: AsyncConnection) -> Mapping[str, int]:
    query = select(memories.c.agent, func.count()).group_by(memories.c.agent)
    return dict((await connection.execute(query)).all())


async def forget(store: Store, connection: AsyncConnection, agent: str | None = None) -> None:
    """What was learned about one agent, or about all. Its runs are not learned from again."""
    await _new_epoch(store, connection)
    if agent is None:
        await connection.execute(delete(weights))
        await connection.execute(delete(memories))
        return
    either = or_(weights.c.agent == agent, weights.c.sender == agent)
    await connection.execute(delete(weights).where(either))
    await connection.execute(delete(memories).filter_by(agent=agent))


async def start_over(store: Store, connection: AsyncConnection) -> None:
    """Forgets everything, and has every run that is kept learned from again."""
    await forget(store, connection)
    await connection.execute(delete(learned_runs))
    await mark_through(store, connection, 0)


async def forget_user(
    store: Store, connection: AsyncConnection, principal: str, user: str | None
) -> int:
    """Erases one user's remembered tasks, and counts them. Hubs drop their copies in a second."""
    await _new_epoch(store, connection)
    erased = delete(memories).filter_by(principal=principal, user=user or "")
    return (await connection.execute(erased)).rowcount


async def _new_epoch(store: Store, connection: AsyncConnection) -> None:
    await lock(store, connection)
    await next_revision(store, connection, "learning_epoch")
