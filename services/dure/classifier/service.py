"""The classifier service: hosts the agent that tells a message's intent."""

import msgspec

from dure.bus import Lifecycle, open_bus
from dure.classifier.catalog import Catalog
from dure.classifier.classify import Classifier
from dure.classifier.likeness import Likeness
from dure.events.cards import CLASSIFIER, Card
from dure.events.stages import Classification, ClassifyTask
from dure.hosting import Host
from dure.llm import open_model
from dure.sdk import Agent, Task
from dure.settings import Settings


async def serve(settings: Settings, life: Lifecycle) -> None:
    async with (
        open_model(settings, "classifier") as model,
        Likeness(settings) as likeness,
        open_bus(settings) as bus,
        Host(bus) as host,
    ):

        async def handle(task: Task) -> Classification:
            classifier = Classifier(likeness, model, task.step.principal)
            catalog = Catalog(bus, task.step.principal, task.step.user)
            decision = await classifier.classify(msgspec.convert(task.data, ClassifyTask), catalog)
            if decision.usage.model_calls:
                task.count(decision.usage)
            return decision.classification

        await host.add(Agent(Card(CLASSIFIER, repeatable=True), handle))
        life.ready.set()
        await life.stopping.wait()
