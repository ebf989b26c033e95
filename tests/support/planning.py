"""The planner on an index of cards, without a bus."""

from dure.events.cards import Card
from dure.events.stages import PlanTask
from dure.llm import open_model
from dure.planner.brief import Brief
from dure.planner.catalog import Catalog
from dure.planner.evaluation import Offline
from dure.planner.planner import propose
from dure.search.local import open_index
from dure.settings import Settings

WEATHER = Card("weather", "Gives the weather forecast for a city.", repeatable=True)
TRANSLATE = Card("translate", "Translates a text into another language.", repeatable=True)
MAIL = Card("mail", "Sends an email to a person.")
NEWS = Card("news", "Finds today's news headlines.", repeatable=True)
OFFICE = (WEATHER, TRANSLATE, MAIL, NEWS)

FUNDS = (
    Card("balance", "Reads the account balance.", produces=("balance",), repeatable=True),
    Card(
        "allocation",
        "Splits savings between stocks and bonds.",
        tags=("conservative", "보수적"),
        consumes=("balance",),
        produces=("split",),
        repeatable=True,
    ),
    Card("stocks", "Picks stocks.", consumes=("split",), produces=("stocks",), repeatable=True),
    Card("bonds", "Picks bonds.", consumes=("split",), produces=("bonds",), repeatable=True),
    Card(
        "report",
        "Writes an investment report.",
        examples=("투자 보고서를 작성해줘",),
        consumes=("stocks", "bonds"),
        repeatable=True,
    ),
    Card("order", "Places an order to trade.", consumes=("stocks", "bonds"), approval=True),
)


async def plan_for(cards, text, *, server=None, answers=None, count=lambda usage: None, **fields):
    """The planner's outcome. `server` is a scripted model, and `fields` those of a `PlanTask`."""
    settings = Settings(embedding_model="none")
    task = PlanTask(text, **fields)
    settings = server.configure(settings) if server else settings
    async with open_model(settings, "planner") as model, open_index(settings, cards) as index:
        catalog = Catalog(Offline(index), among=task.agents)
        return await propose(Brief(task, catalog, model, answers or {}, count))


def graph(proposal):
    """Each step's id, and the ids that it waits for."""
    return {step.id: set(step.after) for step in proposal.plan.steps}
