"""Learning from real runs: executor, planner and hub together."""

import asyncio

import pytest

from dure.events.cards import Link
from dure.events.errors import Forbidden, NotFound
from dure.events.learning import Learned, RebuildLearning, ResetLearning, ShowLearning
from dure.sdk import Fail, Task, Wait, agent
from dure.store.db import open_store
from dure.store.learning import MEMORIES_AN_AGENT, forget_user
from tests.support.hub import EmbeddingServer, names, search
from tests.support.stack import Stack
from tests.support.waiting import until

REQUEST = "Give the weather forecast for Oslo"


def forecaster(name, broken=(), tried=None):
    @agent(name=name, description="Gives the weather forecast for a city.", repeatable=True)
    async def handler(task: Task) -> str:
        if tried is not None:
            tried.append(name)
        if name in broken:
            raise Fail("The barometer is stuck.")
        return "Sunny."

    return handler


def one_step(name, **more):
    return {"steps": [{"id": "s", "agent": name, **more}], "answer": "{{s.output}}"}


async def finish(stack, text, plan, **more):
    run = await stack.client.submit(text, plan=plan, **more)
    await run.result()
    return run


async def learned(stack, call=None, principal="operator"):
    return await stack.bus.call(
        stack.bus.subjects.learning(principal), call or ShowLearning(), Learned
    )


async def tally(stack, expected):
    """Waits until the successes and failures by agent are these."""

    async def reached():
        now = await learned(stack)
        return {it.agent: (it.successes, it.failures) for it in now.agents} == expected and now

    return await until(reached)


async def test_each_outcome_counts_once_across_replicas_restarts_and_a_rebuild(database):
    async with Stack(database, "executor", "hub") as stack, Stack(database, "hub") as other:
        await stack.host(forecaster("a", broken={"a"}), forecaster("b"))
        await finish(stack, None, one_step("b"))
        runs = MEMORIES_AN_AGENT + 2
        for _ in range(runs):
            await finish(stack, REQUEST, one_step("a", fallback="b"))
        await tally(stack, {"a": (0, runs), "b": (runs, 0)})
        await other.stop("hub")
        await stack.stop("hub")
        await finish(stack, REQUEST, one_step("b"))
        await stack.start("hub")
        expected = {"a": (0, runs), "b": (runs + 1, 0)}
        before = await tally(stack, expected)
        assert [it.memories for it in before.agents] == [MEMORIES_AN_AGENT] * 2

        with pytest.raises(Forbidden):
            await learned(stack, ResetLearning(), "someone")
        with pytest.raises(NotFound):
            await learned(stack, ResetLearning("c"))
        await learned(stack, ResetLearning("a"))
        await tally(stack, {"b": expected["b"]})
        await learned(stack, RebuildLearning())
        assert await tally(stack, expected) == before
        await learned(stack, ResetLearning())
        assert names(await search(stack.bus, REQUEST)) == ["a"]


async def test_examples_stay_with_their_user_until_rated_bad_or_erased(database):
    async def examples(principal, user):
        found = await search(stack.bus, "weather forecast for Bergen", principal, user=user)
        return [(it.input, it.output) for it in found.hits[0].examples]

    async def none_for(user):
        return not await examples("operator", user)

    with EmbeddingServer() as server:
        async with Stack(server.configure(database), "executor", "hub") as stack:
            await stack.host(forecaster("a"))
            await finish(stack, REQUEST, one_step("a"), user="kim")
            rated = await finish(stack, f"{REQUEST} today", one_step("a"), user="lee")
            assert (await tally(stack, {"a": (2, 0)})).agents[0].has_capability
            await until(lambda: examples("operator", "lee"))
            assert await examples("operator", "kim") == [(REQUEST, "Sunny.")]
            assert await examples("operator", None) == await examples("shop", "kim") == []

            await rated.feedback(False)
            await tally(stack, {"a": (2, 1)})
            assert await none_for("lee")
            async with open_store(database) as store, store.write() as connection:
                assert await forget_user(store, connection, "operator", "kim") == 1
            await until(lambda: none_for("kim"))


async def test_checks_and_delegations_teach_and_slowness_does_not(settings):
    @agent(links=(Link("a"),), repeatable=True)
    async def boss(task: Task):
        """Has others do the work."""
        if task.delegates:
            return "Done."
        task.delegate("Oslo", agent="a")
        return Wait(all=True)

    @agent(repeatable=True)
    async def slow(task: Task):
        """Takes its time."""
        await asyncio.Event().wait()

    async with Stack(settings, "executor", "hub", "finalizer") as stack:
        await stack.host(slow, boss, forecaster("a"), forecaster("b"))
        hurried = one_step("slow", timeout_s=0.1, attempts=1, on_failure="continue")
        await finish(stack, REQUEST, hurried)
        await finish(stack, REQUEST, one_step("boss"))
        check = {"pattern": "Rain", "retries": 1}
        await finish(stack, REQUEST, one_step("b", check=check, on_failure="continue"))
        now = await tally(stack, {"a": (1, 0), "b": (0, 2), "boss": (1, 0)})
        assert [(it.sender, it.agent, it.successes) for it in now.edges] == [("boss", "a", 1)]


async def test_requests_move_away_from_a_twin_that_fails(settings):
    tried = []
    async with Stack(settings, "executor", "hub", "classifier", "planner", "finalizer") as stack:
        await stack.host(*(forecaster(name, {"a"}, tried) for name in "ab"))

        async def first_attempt():
            tried.clear()
            view = await (await stack.client.submit(REQUEST)).wait()
            assert view.status == "completed", view
            return tried[0]

        async def goes_to_b():
            return await first_attempt() == "b"

        assert await first_attempt() == "a"
        await until(goes_to_b)
        assert [await first_attempt() for _ in range(15)].count("b") >= 9
