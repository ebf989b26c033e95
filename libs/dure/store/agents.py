"""The catalogue's tables. Only the hub writes them."""

from collections.abc import Iterable, Mapping

from sqlalchemy import BigInteger, Column, LargeBinary, String, Table, delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events.base import Message, decode, encode
from dure.events.cards import AgentRecord
from dure.store.db import SafeText, Store, metadata
from dure.store.statements import batches, upsert

agents = Table(
    "agents",
    metadata,
    Column("name", SafeText, primary_key=True),
    Column("listing", LargeBinary, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
)
agent_vectors = Table(
    "agent_vectors",
    metadata,
    Column("name", SafeText, primary_key=True),
    Column("key", String(32), nullable=False),
    Column("vectors", LargeBinary, nullable=False),
)
hub_revisions = Table(
    "hub_revisions",
    metadata,
    Column("name", String(32), primary_key=True),
    Column("revision", BigInteger, nullable=False),
)


class Listing(Message, frozen=True):
    """What is kept under one agent's name."""

    record: AgentRecord | None = None
    """None once an operator has removed the agent."""
    barred: tuple[str, ...] = ()
    """The workers that hosted it then. Their announcements do not bring it back."""
    written: tuple[str, ...] | None = None
    """Example requests that a model wrote for this card."""


async def load_agents(store: Store, names: Iterable[str] | None = None) -> dict[str, AgentRecord]:
    """Names that are not in the catalogue are left out."""
    everyone = select(agents.c.listing)
    named = [everyone.where(agents.c.name.in_(some)) for some in batches(list(names or ()))]
    queries = [everyone] if names is None else named
    async with store.read() as connection:
        rows = [row for query in queries for row in await connection.scalars(query)]
    records: list[AgentRecord | None] = [decode(row, Listing).record for row in rows]
    return {record.card.name: record for record in records if record}


async def next_revision(store: Store, connection: AsyncConnection, of: str) -> int:
    """Locks the counter until the transaction ends, so revisions commit in order."""
    counted = (
        store.insert(hub_revisions)
        .values(name=of, revision=1)
        .on_conflict_do_update(
            index_elements=["name"], set_={"revision": hub_revisions.c.revision + 1}
        )
    )
    return int((await connection.execute(counted.returning(hub_revisions.c.revision))).scalar_one())


async def listings_after(
    connection: AsyncConnection, revision: int
) -> list[tuple[int, str, Listing]]:
    query = select(agents.c.revision, agents.c.name, agents.c.listing)
    rows = await connection.execute(
        query.where(agents.c.revision > revision).order_by(agents.c.revision)
    )
    return [(number, name, decode(listing, Listing)) for number, name, listing in rows]


async def save_listings(
    store: Store, connection: AsyncConnection, revision: int, listings: Mapping[str, Listing]
) -> None:
    rows = [
        {"name": name, "listing": encode(listing), "revision": revision}
        for name, listing in listings.items()
    ]
    await upsert(store, connection, agents, rows)
    if removed := [name for name, listing in listings.items() if listing.record is None]:
        await connection.execute(delete(agent_vectors).where(agent_vectors.c.name.in_(removed)))


async def load_vectors(store: Store, keys: Mapping[str, str]) -> dict[str, bytes]:
    """By agent, where the stored key is the given one."""
    query = select(agent_vectors).where(agent_vectors.c.name.in_(keys))
    async with store.read() as connection:
        rows = await connection.execute(query)
    return {name: vectors for name, key, vectors in rows if keys[name] == key}


async def save_vectors(store: Store, made: Iterable[tuple[str, str, bytes]]) -> None:
    # In one order, so that two replicas cannot deadlock.
    rows = [{"name": name, "key": key, "vectors": vectors} for name, key, vectors in sorted(made)]
    async with store.write() as connection:
        await upsert(store, connection, agent_vectors, rows)
