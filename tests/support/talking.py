"""Small agents and plans for the tests of questions, conversations and context."""

from dure.sdk import Ask, Choice, Field, agent
from tests.support.waiting import until

ACCOUNT = Field("account", choices=("checking", Choice("savings", ("저축",))))
CURRENCY = Field("currency", choices=(Choice("USD", ("dollar",)), Choice("KRW", ("won", "원"))))


def asking(name, *fields, **options):
    """An agent that asks for the fields once, and returns the answers."""

    @agent(name=name, description=f"Looks up the {name}.", examples=[f"Get the {name}"])
    async def ask(task):
        return task.answers or Ask(f"What does {name} need?", fields, **options)

    return ask


def side_by_side(*agents, **options):
    """A plan with a root step for each agent, named after it."""
    return {"steps": [{"id": name, "agent": name, "after": [], **options} for name in agents]}


def outputs(view):
    return {step.id: step.output for step in view.steps}


async def questions_of(run, count=1):
    async def asked():
        questions = (await run.read()).questions
        return len(questions) >= count and questions

    return await until(asked)
