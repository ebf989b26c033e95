"""Keeps a bus and a database that belong to different deployments apart.

The database draws an id when it is first used, and the bus keeps the first id it is given.
A bus that has lost its storage has none, so it is taken on again.
"""

import asyncio
import logging
from secrets import token_hex
from typing import Final

import nats.errors
from nats.js import api
from nats.js.errors import APIError, NotFoundError
from sqlalchemy import Column, Integer, Table, Text, select

from dure.bus import Bus
from dure.events.subjects import speaker
from dure.settings import ConfigError
from dure.store.db import Store, metadata

STREAM: Final = "deployment"
_FULL: Final = 10077

log = logging.getLogger(__name__)

deployment = Table(
    "deployment",
    metadata,
    Column("only", Integer, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    Column("namespace", Text, nullable=False),
)


async def stored_id(store: Store, namespace: str) -> str | None:
    """Raises if the database is another namespace's."""
    async with store.read() as connection:
        row = (await connection.execute(select(deployment))).first()
    if row and row.namespace != namespace:
        raise ConfigError(
            f"This database belongs to the namespace {row.namespace!r}, not {namespace!r}. "
            "Give each namespace a database of its own, or correct DURE_NAMESPACE.",
            code="other_deployment",
        )
    return row.id if row else None


async def bus_id(bus: Bus) -> str | None:
    """The id ends the one message's subject."""
    stream = bus.subjects.stream(STREAM)
    try:
        # nats-server 2.9.10 crashes if asked for more while another process creates the stream.
        if not (await bus.jetstream.stream_info(stream)).state.messages:
            return None
        info = await bus.jetstream.stream_info(stream, _subject(bus, "*"))
    except NotFoundError:
        return None
    return next(map(speaker, info.state.subjects or ()), None)


def require_same(stored: str | None, on_bus: str | None, namespace: str) -> None:
    if on_bus and on_bus != stored:
        raise ConfigError(
            f"The namespace {namespace!r} on this bus belongs to another database. Check "
            "DURE_NATS_URL, DURE_DATABASE_URL and DURE_NAMESPACE. If that database is gone for "
            "good, `dure provision --adopt` empties the namespace for this one.",
            code="other_deployment",
        )


async def pair(store: Store, bus: Bus) -> None:
    """Call at start-up, before taking any message. Waits for a bus that is not set up yet."""
    own, failures = await own_id(store, bus.settings.namespace), 0
    while True:
        try:
            return await mark_bus(bus, own, create=bus.settings.provision)
        except (nats.errors.Error, TimeoutError) as error:
            if failures % 20 == 2:
                log.warning("Waiting for JetStream, or for `dure provision`: %s", error)
        failures += 1
        await asyncio.sleep(0.5)


async def own_id(store: Store, namespace: str) -> str:
    while not (found := await stored_id(store, namespace)):
        row = store.insert(deployment).values(only=1, id=token_hex(16), namespace=namespace)
        async with store.write() as connection:
            await connection.execute(row.on_conflict_do_nothing())
    return found


async def mark_bus(bus: Bus, own: str, *, create: bool) -> None:
    while not (found := await bus_id(bus)):
        if create:
            await bus.jetstream.add_stream(stream_config(bus))
        try:
            await bus.jetstream.publish(_subject(bus, own), b"")
        except APIError as error:
            if error.err_code != _FULL:
                raise
    require_same(own, found, bus.settings.namespace)


def stream_config(bus: Bus) -> api.StreamConfig:
    """It takes one message, so of two databases that start at once, one wins."""
    return api.StreamConfig(
        name=bus.subjects.stream(STREAM),
        subjects=[_subject(bus, "*")],
        max_msgs=1,
        max_bytes=4_096,
        discard=api.DiscardPolicy.NEW,
        num_replicas=bus.settings.stream_replicas,
    )


def _subject(bus: Bus, own: str) -> str:
    return f"{bus.subjects.namespace}.deployment.{own}"
