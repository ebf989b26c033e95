"""Hosts the planner and the `lead` agent, and answers requests for a plan that is not to run."""

import msgspec

from dure.bus import Bus, Lifecycle, open_bus
from dure.events.cards import PLANNER, Card
from dure.events.errors import Unavailable
from dure.events.plans import LEAD
from dure.events.stages import PlanTask, Proposal
from dure.hosting import Host
from dure.llm import Model, ModelError, open_model
from dure.planner.brief import Brief
from dure.planner.catalog import Catalog, Hub
from dure.planner.lead import Lead
from dure.planner.planner import propose
from dure.sdk import Agent, Ask, Task
from dure.settings import Settings


async def serve(settings: Settings, life: Lifecycle) -> None:
    async with (
        open_model(settings, "planner") as model,
        open_bus(settings) as bus,
        Host(bus) as host,
    ):
        planner = Planner(bus, model)
        await host.add(Agent(Card(PLANNER, repeatable=True), planner.turn))
        await host.add(Agent(Card(LEAD, repeatable=True), Lead(bus, model).turn))
        async with bus.serve(bus.subjects.plan("*"), PlanTask, planner.preview):
            life.ready.set()
            await life.stopping.wait()


class Planner:
    def __init__(self, bus: Bus, model: Model | None) -> None:
        self._bus = bus
        self._model = model

    async def turn(self, task: Task) -> Proposal | Ask:
        asked = msgspec.convert(task.data, PlanTask)
        catalog = Catalog(Hub(self._bus, task.step.principal), task.step.user, asked.agents)
        outcome = await propose(Brief(asked, catalog, self._model, task.answers, task.count))
        return outcome if isinstance(outcome, Proposal) else Ask(outcome.text, outcome.fields)

    async def preview(self, principal: str, asked: PlanTask) -> Proposal:
        """Nobody can be asked here, so a question comes back as the reason there is no plan."""
        catalog = Catalog(Hub(self._bus, principal), among=asked.agents)
        try:
            outcome = await propose(Brief(asked, catalog, self._model))
        except ModelError as error:
            raise Unavailable(str(error), code="model_failed") from None
        if isinstance(outcome, Proposal):
            return outcome
        doubts = outcome.text.rpartition("\n")[0]
        return Proposal(reason=f"A run would first ask:\n{doubts}\nName the agents to use.")
