"""A caller can tell from the result when part of the work was not done."""

import asyncio
import json

import pytest

from dure.events import facts as f
from dure.sdk import agent
from tests.support.plans import start, statuses
from tests.support.stack import Stack


@agent(repeatable=True)
async def weather(task):
    """Gives the weather forecast for a city."""
    return "Sunny."


@pytest.fixture
async def dure(settings):
    async with Stack(settings, "executor", "hub", "classifier", "planner", "finalizer") as stack:
        await stack.host(weather, agent(name="order", approval=True)(lambda task: "Ordered."))
        yield stack


async def answered(run, reply):
    await run.wait()
    await run.answer(reply)
    return await run.result()


async def test_a_refused_approval_cancels_the_run_and_a_retry_asks_again(dure):
    run = await start(dure, {"id": "a", "agent": "weather"}, {"id": "b", "agent": "order"})
    result = await answered(run, "no")
    assert (result.status, result.error) == ("canceled", "Step 'b' was not approved.")
    assert statuses(result) == {"a": "done", "b": "skipped"} and "Sunny." in result.answer
    await run.retry()
    result = await answered(run, "yes")
    assert (result.status, result.answer) == ("completed", "Ordered.")


async def test_a_run_completes_without_a_refused_step_that_is_optional(dure):
    optional = {"id": "a", "agent": "order", "on_failure": "continue"}
    result = await answered(await start(dure, optional, {"id": "b", "agent": "weather"}), "no")
    assert result.status == "completed" and "It was not approved." in result.answer


async def test_the_answer_names_the_part_that_no_agent_fits(dure):
    run = await dure.client.submit("Get the weather forecast for Oslo and book a table for two")
    assert (await run.result()).answer == (
        "Sunny.\n\nNo agent fits this part, so the plan left it out: “Book a table for two”"
    )


async def test_a_misspelt_field_on_the_bus_is_rejected_and_a_new_one_is_not(dure):
    bus, heard = dure.bus, asyncio.Queue()

    def hear(_, event):
        if isinstance(event, f.RunAccepted | f.RunRejected):
            heard.put_nowait(event)

    async def submit(**fields):
        await bus.send(bus.subjects.submit("shop"), json.dumps({"text": "Hi"} | fields).encode())
        return await heard.get()

    async with bus.listen(bus.subjects.events("shop", "*"), f.Event, hear):
        for typed, meant in [
            ("conversaton_id", "conversation_id"),
            ("conversationId", "conversation_id"),
            ("uesr", "user"),
        ]:
            problem = (await submit(**{typed: "c"})).problem
            assert problem.detail == f"Unknown key {typed!r}. Did you mean {meant!r}?"
        accepted = await submit(priority=1, context={}, user="ann", user_id=7)
        assert accepted.submission.user == "ann"
