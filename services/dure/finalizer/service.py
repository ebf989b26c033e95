"""The finalizer service: hosts the agents that write answers and check results."""

from contextlib import aclosing

from dure.bus import Lifecycle, open_bus
from dure.events.cards import CHECKER, FINALIZER, Card
from dure.finalizer.answer import Finalizer
from dure.finalizer.checker import Checker
from dure.hosting import Host
from dure.llm import open_model
from dure.sdk import Agent
from dure.settings import Settings


async def serve(settings: Settings, life: Lifecycle) -> None:
    async with (
        open_model(settings, "finalizer") as model,
        aclosing(Checker()) as checker,
        open_bus(settings) as bus,
        Host(bus) as host,
    ):
        await host.add(Agent(Card(FINALIZER, repeatable=True), Finalizer(model, settings).answer))
        await host.add(Agent(Card(CHECKER, repeatable=True), checker.check))
        life.ready.set()
        await life.stopping.wait()
