import asyncio
from contextlib import aclosing, suppress

import pytest
from msgspec.structs import replace

from dure.events.errors import Conflict
from dure.events.facts import StepProgress
from dure.sdk import Field, agent
from tests.support.memory import memory_server
from tests.support.model import ScriptedModel
from tests.support.stack import Stack
from tests.support.talking import ACCOUNT, asking, outputs, side_by_side
from tests.support.waiting import until

SERVICES = ("executor", "hub", "classifier", "planner", "finalizer")


@pytest.fixture
async def stack(settings):
    async with Stack(settings, *SERVICES) as running:
        yield running


@agent(repeatable=True, examples=["What's the weather?"])
async def weather(task):
    """Gives the weather forecast."""
    return "Sunny"


@agent(repeatable=True)
async def recall(task):
    return list(task.memory)


async def say(stack, text, **fields):
    return await (await stack.client.send(text, conversation_id="c", **fields)).wait()


async def test_an_open_question_does_not_swallow_other_messages(stack):
    await stack.host(asking("statement", Field("number")), weather)
    asked = await say(stack, "Get the statement")
    assert asked.status == "blocked"
    assert (await say(stack, "never mind, what's the weather?")).answer == "Sunny"
    assert (await say(stack, "who are you?")).intent == "general_answer"
    resumed = await say(stack, "123-456")
    assert resumed.id == asked.id and outputs(resumed) == {"statement": {"number": "123-456"}}


async def test_an_ambiguous_message_is_asked_again(stack):
    await stack.host(asking("balance", ACCOUNT), weather)
    asked = await say(stack, "Get the balance")
    assert (await say(stack, "tell me the weather")).answer == "Sunny"
    assert "one of checking, savings" in (await say(stack, "savings or checking")).answer
    resumed = await say(stack, "저축이요")
    assert (resumed.id, resumed.status) == (asked.id, "completed")


async def test_asked_what_it_can_do_it_lists_the_agents(stack):
    await stack.host(weather)
    assert "weather: Gives the weather forecast." in (await say(stack, "What can you do?")).answer


class Busy:
    """A conversation whose first run works until it is told to finish."""

    def __init__(self, stack):
        self.stack, self.finish, self.log = stack, asyncio.Event(), []

    async def start(self):
        @agent
        async def work(task):
            self.log.append(task.input)
            if task.input == "first":
                await self.finish.wait()
            return f"{task.input} after {[turn.text for turn in task.history]}"

        await self.stack.host(work)
        self.first = await self.submit("first")
        await until(lambda: self.log)
        return self

    async def submit(self, text, conversation="c", **fields):
        plan = side_by_side("work")
        return await self.stack.client.submit(
            text, plan=plan, conversation_id=conversation, **fields
        )


async def test_a_message_that_arrives_mid_run_waits_its_turn(stack):
    busy = await Busy(stack).start()
    later = [await busy.submit(text) for text in ("second", "third")]
    await (await busy.submit("elsewhere", "other")).result()
    assert busy.log == ["first", "elsewhere"]
    busy.finish.set()
    assert (await later[0].result()).answer == "second after ['first', 'first after []']"
    await later[1].result()
    assert busy.log[2:] == ["second", "third"]


async def test_reject_refuses_it(stack):
    busy = await Busy(stack).start()
    with pytest.raises(Conflict, match="busy"):
        await busy.submit("second", when_busy="reject")
    busy.finish.set()
    assert (await busy.first.result()).status == "completed" and busy.log == ["first"]


async def test_interrupt_cancels_the_run_ahead(stack):
    busy = await Busy(stack).start()
    second = await busy.submit("second", when_busy="interrupt")
    assert (await second.result()).status == "completed"
    assert (await busy.first.result()).status == "canceled"


async def test_partial_text_reaches_the_caller_while_the_agent_works(stack):
    seen = asyncio.Event()

    @agent
    async def writer(task):
        task.progress("Drafting")
        while not seen.is_set():
            task.write("word ")
            with suppress(TimeoutError):
                await asyncio.wait_for(seen.wait(), 0.05)
        return "All of it"

    await stack.host(writer)
    run = await stack.client.submit(plan=side_by_side("writer"))
    async with aclosing(run.events()) as events:
        async for event in events:
            if isinstance(event, StepProgress) and "word" in event.text:
                seen.set()
    assert seen.is_set() and (await run.result()).answer == "All of it"


async def shown_to(client, user):
    run = await client.submit(plan=side_by_side("recall"), user=user)
    return outputs(await run.result())["recall"]


async def test_memory_belongs_to_a_principal_and_a_user(stack):
    await stack.host(recall)
    shop, bank = stack.client.acting_as("shop"), stack.client.acting_as("bank")
    await shop.remember("Is vegan", "ann")
    await shop.remember("Likes {{request}}", "ann")
    assert await shown_to(shop, "ann") == ["Is vegan", "Likes {{request}}"]
    for client, user in ((shop, "bob"), (shop, None), (bank, "ann"), (stack.client, "ann")):
        assert await shown_to(client, user) == await client.forget(None, user) == []
    assert await shop.forget("Is vegan", "ann") == ["Likes {{request}}"]


async def test_memory_can_live_on_an_mcp_server(settings):
    @agent
    async def learn(task):
        task.remember("Has a cat")

    async with (
        memory_server() as (url, facts),
        Stack(replace(settings, memory_url=url), "executor", "hub", "finalizer") as stack,
    ):
        await stack.host(recall, learn)
        facts["operator", "ann"] = ["Is vegan"]
        assert await stack.client.remember("Is tall", "ann") == ["Is vegan", "Is tall"]
        assert await shown_to(stack.client, "ann") == ["Is vegan", "Is tall"]
        await stack.client.submit(plan=side_by_side("learn"), user="bob")
        await until(lambda: facts["operator", "bob"] == ["Has a cat"])


async def test_model_calls_are_as_few_as_promised(settings):
    def respond(request):
        if request.schema is None:
            return "Sunny, and you can afford it."
        names = (
            ["balance", "weather"] if "afford" in request.messages[-1]["content"] else ["balance"]
        )
        return {"steps": [{"id": name, "agent": name} for name in names]}

    with ScriptedModel(respond=respond) as model:
        async with Stack(model.configure(settings), *SERVICES) as stack:
            await stack.host(asking("balance", ACCOUNT), weather)

            async def calls(text, conversation):
                before = len(model.requests)
                view = await (await stack.client.send(text, conversation_id=conversation)).wait()
                return view.status, len(model.requests) - before

            assert await calls("Hello!", "one") == ("completed", 0)
            assert await calls("안녕하세요", "one") == ("completed", 0)
            assert await calls("How big is my balance?", "one") in [("blocked", 0), ("blocked", 1)]
            assert await calls("savings", "one") == ("completed", 0)

            await stack.host(agent(name="balance", description="Gives the balance.")(lambda _: "9"))
            many = "Check the weather, and my balance to see if I can afford a trip"
            assert await calls(many, "two") == ("completed", 2)
