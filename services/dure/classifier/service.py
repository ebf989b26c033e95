"""The classifier service: hosts the agent that tells a message's intent."""

from contextlib import AsyncExitStack

import msgspec

from dure.bus import Lifecycle, open_bus
from dure.classifier.catalog import Catalog
from dure.classifier.classify import Classifier
from dure.classifier.likeness import Likeness
from dure.events.cards import CLASSIFIER, Card
from dure.events.stages import Classification, ClassifyTask
from dure.hosting import Host
from dure.llm import model_for
from dure.sdk import Agent, Task
from dure.settings import Settings


async def serve(settings: Settings, life: Lifecycle) -> None:
    async with AsyncExitStack() as stack:
        if model := model_for(settings, "classifier"):
            await stack.enter_async_context(model)
        classifier = Classifier(await stack.enter_async_context(Likeness(settings)), model)
        bus = await stack.enter_async_context(open_bus(settings))

        async def handle(task: Task) -> Classification:
            catalog = Catalog(bus, task.step.principal, task.step.user)
            decision = await classifier.classify(msgspec.convert(task.data, ClassifyTask), catalog)
            if decision.usage.model_calls:
                task.count(decision.usage)
            return decision.classification

        host = await stack.enter_async_context(Host(bus))
        await host.add(Agent(Card(CLASSIFIER, repeatable=True), handle))
        life.ready.set()
        await life.stopping.wait()
