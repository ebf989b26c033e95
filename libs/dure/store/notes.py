"""What outlasts a run: remembered facts, a conversation's parameters, and scopes' revisions."""

import time
from collections.abc import Collection, Iterable
from hashlib import sha256
from typing import Any, Final

from sqlalchemy import ColumnElement, bindparam, delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events import facts as f
from dure.events.base import decode, encode
from dure.runs.state import Run
from dure.store.db import Store
from dure.store.tables import notes, scopes

MEMORY: Final = ""
"""In place of a conversation's id: the facts that the user asked to have remembered."""
Owner = tuple[str, str]
"""Principal and user."""

_MEMORIES: Final = (
    select(notes.c.principal, notes.c.user, notes.c.value)
    .where(notes.c.principal.in_(bindparam("principals", expanding=True)))
    .where(notes.c.user.in_(bindparam("users", expanding=True)), notes.c.conversation_id == MEMORY)
    .order_by(notes.c.at)
)


def _of(owner: Owner, conversation_id: str) -> ColumnElement[bool]:
    owned = (notes.c.principal == owner[0]) & (notes.c.user == owner[1])
    return owned & (notes.c.conversation_id == conversation_id)


def _key(text: str) -> str:
    return sha256(encode(text)).hexdigest()[:32]


async def _put(
    store: Store,
    connection: AsyncConnection,
    owner: Owner,
    conversation_id: str,
    name: str,
    value: Any,
) -> None:
    changes = {"value": encode(value), "at": time.time()}
    place = {
        "principal": owner[0],
        "user": owner[1],
        "conversation_id": conversation_id,
        "key": _key(name),
    }
    upsert = store.insert(notes).on_conflict_do_update(index_elements=list(place), set_=changes)
    await connection.execute(upsert, place | changes)


async def remember(store: Store, connection: AsyncConnection, owner: Owner, text: str) -> None:
    await _put(store, connection, owner, MEMORY, text, text)


async def forget(connection: AsyncConnection, owner: Owner, text: str | None) -> None:
    """Without a text, everything."""
    which = () if text is None else (notes.c.key == _key(text),)
    await connection.execute(delete(notes).where(_of(owner, MEMORY), *which))


async def recall(connection: AsyncConnection, owners: Collection[Owner]) -> dict[Owner, list[str]]:
    """Oldest first."""
    facts: dict[Owner, list[str]] = {owner: [] for owner in owners}
    names = {
        "principals": list({one[0] for one in owners}),
        "users": list({one[1] for one in owners}),
    }
    for principal, user, value in await connection.execute(_MEMORIES, names):
        if (principal, user) in facts:
            facts[principal, user].append(decode(value, str))
    return facts


async def parameters(
    connection: AsyncConnection, owner: Owner, conversation_id: str
) -> dict[str, Any]:
    values = await connection.scalars(select(notes.c.value).where(_of(owner, conversation_id)))
    return dict(decode(value, tuple[str, Any]) for value in values)


async def advance(
    store: Store, connection: AsyncConnection, principal: str, scope: str, revision: str
) -> None:
    place = {"principal": principal, "name": scope}
    upsert = store.insert(scopes).on_conflict_do_update(
        index_elements=list(place), set_={"revision": revision}
    )
    await connection.execute(upsert, place | {"revision": revision})


async def revision(store: Store, principal: str, scope: str) -> str | None:
    query = select(scopes.c.revision).where(scopes.c.principal == principal, scopes.c.name == scope)
    async with store.read() as connection:
        found: str | None = await connection.scalar(query)
    return found


async def write(
    store: Store,
    connection: AsyncConnection,
    run: Run,
    facts: Iterable[f.Fact],
    *,
    keep_memory: bool,
) -> None:
    owner = (run.principal, run.user or "")
    for fact in facts:
        if type(fact) is f.ScopeAdvanced:
            await advance(store, connection, run.principal, fact.scope, fact.revision)
        elif type(fact) is f.QuestionAnswered:
            for name in fact.kept:
                await _put(
                    store, connection, owner, run.conversation_id, name, (name, fact.values[name])
                )
        elif type(fact) is f.MemoryChanged and keep_memory:
            for text in fact.forget:
                await forget(connection, owner, text)
            for text in fact.remember:
                await remember(store, connection, owner, text)
