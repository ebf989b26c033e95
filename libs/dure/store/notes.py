"""What outlasts a run: remembered facts, a conversation's parameters, and scopes' revisions."""

import time
from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256
from typing import Any, Final

from sqlalchemy import bindparam, delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events import facts as f
from dure.events.base import decode, encode
from dure.runs.state import Run
from dure.store.db import Store
from dure.store.statements import Write, insert_into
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
_OF: Final = [notes.c[name] == bindparam(name) for name in ("principal", "user", "conversation_id")]
_PUT: Final = insert_into(notes, replacing=("value", "at"))
_FORGET_ALL: Final = delete(notes).where(*_OF)
_FORGET: Final = _FORGET_ALL.where(notes.c.key == bindparam("key"))
_ADVANCE: Final = insert_into(scopes, replacing=("revision",))


def _place(owner: Owner, conversation_id: str) -> dict[str, Any]:
    return {"principal": owner[0], "user": owner[1], "conversation_id": conversation_id}


def _key(text: str) -> str:
    return sha256(encode(text)).hexdigest()[:32]


def _put(owner: Owner, conversation_id: str, name: str, value: Any) -> Write:
    note = {"key": _key(name), "value": encode(value), "at": time.time()}
    return _PUT, [_place(owner, conversation_id) | note]


def remember(owner: Owner, text: str) -> Write:
    return _put(owner, MEMORY, text, text)


def forget(owner: Owner, text: str | None) -> Write:
    """Without a text, everything."""
    if text is None:
        return _FORGET_ALL, [_place(owner, MEMORY)]
    return _FORGET, [_place(owner, MEMORY) | {"key": _key(text)}]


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
    values = await connection.scalars(
        select(notes.c.value).where(*_OF), _place(owner, conversation_id)
    )
    return dict(decode(value, tuple[str, Any]) for value in values)


def advance(principal: str, scope: str, revision: str) -> Write:
    return _ADVANCE, [{"principal": principal, "name": scope, "revision": revision}]


async def revision(store: Store, principal: str, scope: str) -> str | None:
    query = select(scopes.c.revision).where(scopes.c.principal == principal, scopes.c.name == scope)
    async with store.read() as connection:
        found: str | None = await connection.scalar(query)
    return found


def writes(run: Run, facts: Iterable[f.Fact], *, keep_memory: bool) -> Iterator[Write]:
    owner = (run.principal, run.user or "")
    for fact in facts:
        if type(fact) is f.ScopeAdvanced:
            yield advance(run.principal, fact.scope, fact.revision)
        elif type(fact) is f.QuestionAnswered:
            for name in fact.kept:
                yield _put(owner, run.conversation_id, name, (name, fact.values[name]))
        elif type(fact) is f.MemoryChanged and keep_memory:
            yield from (forget(owner, text) for text in fact.forget)
            yield from (remember(owner, text) for text in fact.remember)
