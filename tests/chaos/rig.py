"""What every experiment here needs: processes, a caller, and the agents' effect log."""

import json
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

from dure.events.base import decode
from dure.events.views import RunView
from dure.sdk import Client
from dure.settings import Settings
from tests.support.processes import Processes
from tests.support.stack import fresh_settings

AGENTS = Path(__file__).with_name("agents.py")


@asynccontextmanager
async def rig(nats, postgres, *services, **changes):
    """Every setting that bears on recovery has its default, unless changed."""
    with tempfile.TemporaryDirectory(prefix="dure-chaos-") as folder:
        defaults = {name: getattr(Settings(), name) for name in ("backoff_s", "drain_s")}
        settings = fresh_settings(
            nats.url, folder, database_url=postgres.create_database(), **defaults | changes
        )
        log = Path(folder, "effects")
        log.touch()
        async with Processes(settings, [AGENTS], EFFECT_LOG=log) as processes:
            await processes.start(*services)
            async with Client(settings) as client:
                yield SimpleNamespace(
                    settings=settings,
                    processes=processes,
                    client=client,
                    effects=lambda: [json.loads(line) for line in log.read_text().split("\n")[:-1]],
                )


def step(name, agent, seconds, **fields):
    return {"id": name, "agent": agent, "input": {"seconds": seconds, "for": name}, **fields}


class Results:
    """A caller's durable consumer, made again if the bus has lost it."""

    def __init__(self, client):
        self._bus = client.bus
        self._subject = client.bus.subjects.results(client.principal)
        self.runs = {}

    async def read(self):
        stream = self._bus.subjects.stream("results")
        consumer = await self._bus.jetstream.pull_subscribe(self._subject, "caller", stream)
        try:
            while messages := await consumer.fetch(500, timeout=1):
                for message in messages:
                    view = decode(message.data, RunView)
                    self.runs[view.id] = view.status
                    await message.ack()
        except TimeoutError:
            pass
        finally:
            await consumer.unsubscribe()
        return self.runs
