"""The agents that every benchmark here runs."""

import asyncio

from dure.sdk import Ask, Wait, agent

OUTPUT = "x" * 200


async def _work(task):
    if seconds := task.data["seconds"]:
        await asyncio.sleep(seconds)
    return OUTPUT


work = agent(name="work", repeatable=True, description="Waits, then returns 200 bytes.")(_work)
once = agent(name="once", description="The same, but it must not run twice.")(_work)


@agent(repeatable=True, examples=["What is the weather in Seoul?"])
async def weather(task):
    """Gives the weather forecast for a city."""
    return OUTPUT


@agent(repeatable=True)
async def large(task):
    """Returns one megabyte."""
    return task.step.run + "x" * 1_000_000


@agent(repeatable=True)
async def asker(task):
    """Asks one question."""
    return OUTPUT if task.answers else Ask("Which account?")


@agent(repeatable=True, links=["work"])
async def boss(task):
    """Delegates five pieces of work."""
    if task.delegates:
        return OUTPUT
    for number in range(5):
        task.delegate({"seconds": 0, "piece": number}, "work")
    return Wait(all=True)
