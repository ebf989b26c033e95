"""`dure provision`."""

import asyncio
from contextlib import suppress

from nats.js.errors import NotFoundError

from dure.bus import Bus, streams
from dure.cli.logins import STREAMS
from dure.cli.operating import jetstream_of
from dure.cli.options import Flag, Json
from dure.cli.output import print_json, print_table, warn
from dure.events.errors import Conflict
from dure.settings import load_settings
from dure.store.deployment import stream_config


def provision(*, adopt: Flag = False, json: Json = False) -> None:
    """Create the namespace's streams on disk, or apply changed limits and replicas to them.

    Services can then run with DURE_PROVISION=false and without the right to manage streams.

    Parameters
    ----------
    adopt
        First delete the streams and all they hold, so that another database can use the bus.
    """
    made = asyncio.run(_provision(adopt))
    if any(stream["storage"] == "memory" for stream in made):
        warn(
            "A service has created streams in memory, and they end when NATS restarts. Before you "
            "set DURE_PROVISION=false, stop the services, restart NATS and run this again."
        )
    if json:
        print_json({"streams": made})
    else:
        print_table(list(made[0]), [list(row.values()) for row in made])


async def _provision(adopt: bool) -> list[dict[str, object]]:
    async with jetstream_of(load_settings()) as bus:
        names = [bus.subjects.stream(name) for name in STREAMS]
        if adopt:
            await _require_idle(bus)
            for name in names:
                with suppress(NotFoundError):
                    await bus.jetstream.delete_stream(name)
        await streams.provision(bus, lasting=True)
        try:
            await bus.jetstream.update_stream(stream_config(bus))
        except NotFoundError:
            await bus.jetstream.add_stream(stream_config(bus))
        configs = [(await bus.jetstream.stream_info(name)).config for name in names]
    return [
        {"name": c.name, "storage": c.storage, "replicas": c.num_replicas, "max_bytes": c.max_bytes}
        for c in configs
    ]


async def _require_idle(bus: Bus) -> None:
    with suppress(NotFoundError):
        consumers = await bus.jetstream.consumers_info(bus.subjects.stream("submit"))
        if any(consumer.num_waiting for consumer in consumers):
            raise Conflict(
                f"An executor is serving the namespace {bus.subjects.namespace!r}. "
                "Stop it first, or choose another DURE_NAMESPACE."
            )
