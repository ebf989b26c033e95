"""The finalizer service: hosts the agents that write answers and check results."""

from contextlib import AsyncExitStack, aclosing

from dure.bus import Lifecycle, open_bus
from dure.events.cards import CHECKER, FINALIZER, Card
from dure.finalizer.answer import Finalizer
from dure.finalizer.checker import Checker
from dure.hosting import Host
from dure.llm import model_for
from dure.sdk import Agent
from dure.settings import Settings


async def serve(settings: Settings, life: Lifecycle) -> None:
    async with AsyncExitStack() as stack:
        if model := model_for(settings, "finalizer"):
            await stack.enter_async_context(model)
        checker = await stack.enter_async_context(aclosing(Checker()))
        bus = await stack.enter_async_context(open_bus(settings))
        host = await stack.enter_async_context(Host(bus))
        await host.add(Agent(Card(FINALIZER, repeatable=True), Finalizer(model, settings).answer))
        await host.add(Agent(Card(CHECKER, repeatable=True), checker.check))
        life.ready.set()
        await life.stopping.wait()
