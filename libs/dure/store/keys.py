"""API keys. Only their hashes are stored; a token is random, so a fast hash is enough."""

import time
from hashlib import sha256
from secrets import token_hex, token_urlsafe
from typing import Any

from sqlalchemy import Column, Double, Row, Table, Text, func, insert, select, update

from dure.events.errors import Invalid, NotFound
from dure.events.reports import ApiKey, IssuedKey, KeyRole
from dure.events.subjects import OPERATOR, SAFE_TOKEN
from dure.store.db import SafeText, Store, metadata

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", SafeText, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("principal", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)


def digest_of(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()


def _key(row: Row[Any]) -> ApiKey:
    return ApiKey(row.id, row.principal, row.role, row.created_at, row.revoked_at)


async def create_key(store: Store, principal: str, role: KeyRole) -> IssuedKey:
    if not SAFE_TOKEN.fullmatch(principal):
        raise Invalid(f"Name the principal with 1 to 64 letters, digits, - and _: {principal!r}.")
    if principal == OPERATOR and role != "operator":
        raise Invalid(f"The principal {OPERATOR!r} has the operator's role. Choose another name.")
    key_id, token = token_hex(6), f"dure_{token_urlsafe(32)}"
    values = {"principal": principal, "role": role, "created_at": time.time()}
    statement = insert(api_keys).values(id=key_id, digest=digest_of(token), **values)
    async with store.write() as connection:
        row = (await connection.execute(statement.returning(api_keys))).one()
    return IssuedKey(_key(row), token)


async def find_key(store: Store, digest: str) -> ApiKey | None:
    """None if there is no such key, or it is revoked."""
    query = select(api_keys).where(api_keys.c.digest == digest, api_keys.c.revoked_at.is_(None))
    async with store.read() as connection:
        row = (await connection.execute(query)).first()
    return None if row is None else _key(row)


async def list_keys(store: Store) -> tuple[ApiKey, ...]:
    async with store.read() as connection:
        rows = await connection.execute(select(api_keys).order_by(api_keys.c.created_at))
    return tuple(map(_key, rows))


async def revoke_key(store: Store, key_id: str) -> ApiKey:
    statement = (
        update(api_keys)
        .where(api_keys.c.id == key_id)
        .values(revoked_at=func.coalesce(api_keys.c.revoked_at, time.time()))
        .returning(api_keys)
    )
    async with store.write() as connection:
        row = (await connection.execute(statement)).first()
    if row is None:
        raise NotFound(f"There is no key {key_id!r}. `dure keys list` shows their ids.")
    return _key(row)
