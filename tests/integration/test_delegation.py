"""Delegation, handoff and the board against the real executor."""

import asyncio

import pytest

from dure.sdk import Ask, DureError, Handoff, Wait, agent
from tests.support.stack import Stack
from tests.support.waiting import until


@pytest.fixture
async def team(settings):
    async with Stack(settings, "executor", "hub", "planner", "finalizer") as stack:
        yield stack


async def start(stack, name, text="Go", **fields):
    plan = {"steps": [{"id": "root", "agent": name}]}
    return await stack.client.submit(text, plan=plan, **fields)


async def finish(stack, name, text="Go", **fields):
    return await (await start(stack, name, text, **fields)).result()


def echo(name, **card):
    @agent(name=name, repeatable=True, **card)
    async def work(task):
        return f"{name}: {task.input}"

    return work


def asker(name, targets, **card):
    """Delegates to each target once, and answers with what came of it."""

    @agent(name=name, repeatable=True, **card)
    async def work(task):
        if task.delegates:
            return {key: one.output or one.error for key, one in task.delegates.items()}
        if task.input == "part" and card.get("links") is None:
            return "a copy"
        for number, target in enumerate(targets):
            task.delegate("part", target, key=f"{target}-{number}")
        return Wait(all=True)

    return work


@pytest.mark.usefixtures("patient")
async def test_five_parallel_delegates_cost_their_lead_one_wake_up(team):
    turns, together = [], asyncio.Barrier(5)

    @agent(repeatable=True)
    async def helper(task):
        await together.wait()
        return task.input

    @agent(links=["helper"], repeatable=True, concurrency=1)
    async def boss(task):
        turns.append(sorted(one.output for one in task.delegates.values() if one.output))
        for number in range(5):
            task.delegate(str(number), "helper")
        return "done" if len(turns[-1]) == 5 else Wait()

    await team.host(helper, boss)
    assert (await finish(team, "boss")).answer == "done"
    assert turns == [[], list("01234")]


async def test_endless_depth_is_stopped_with_the_reason_in_the_answer(team):
    @agent(repeatable=True, concurrency=1)
    async def matryoshka(task):
        key = task.delegate(f"{task.input}+", key="next")
        return task.delegates[key].output or "Gave up." if task.delegates else Wait()

    await team.host(matryoshka)
    result = await finish(team, "matryoshka")
    assert "the limit is 3 levels deep" in result.answer
    assert sum(step.attempt > 0 for step in result.steps) == 4


async def test_endless_breadth_is_stopped_by_the_runs_budget(team):
    @agent(links=["helper"], repeatable=True)
    async def restless(task):
        task.delegate(str(len(task.delegates)), "helper")
        return Wait()

    await team.host(echo("helper"), restless)
    result = await finish(team, "restless", budget={"steps": 6})
    assert result.status == "failed"
    assert "budget" in result.answer


async def test_the_executor_holds_each_agent_to_its_mode(team):
    await team.host(
        echo("friend"),
        echo("mate", team="t"),
        asker("loner", [None, "friend"]),
        asker("linked", ["friend", "mate"], links=["friend"]),
        asker("player", ["mate", "friend"], team="t"),
    )
    for name, allowed in {
        "loner": "a copy",
        "linked": "friend: part",
        "player": "mate: part",
    }.items():
        first, second = (await finish(team, name)).steps[0].output.values()
        assert first == allowed
        assert f"{name!r} may not hand work to" in second


async def test_a_link_limits_delegations_at_once(team):
    working, most, release = set(), [], asyncio.Event()

    @agent(repeatable=True)
    async def slow(task):
        working.add(task.step.step)
        most.append(len(working))
        await release.wait()
        working.remove(task.step.step)
        return "ok"

    @agent(links=[{"agent": "slow", "concurrency": 2}], repeatable=True)
    async def boss(task):
        for number in range(5):
            task.delegate(str(number), "slow")
        return "done" if task.delegates else Wait(all=True)

    await team.host(slow, boss)
    run = await start(team, "boss")
    await until(lambda: len(working) >= 2)
    waiting = [step for step in (await run.read()).steps if step.status == "pending"]
    release.set()
    assert (await run.result()).answer == "done"
    assert (len(waiting), max(most), len(most)) == (3, 2, 5)


async def test_a_link_that_closes_a_cycle_is_refused(team):
    await team.host(echo("a", links=["b"]), echo("b", links=["c"]))
    with pytest.raises(DureError, match="cycle"):
        await team.host(echo("c", links=["a"]))


async def test_a_retried_parent_does_not_delegate_twice(team):
    calls = []

    @agent
    async def helper(task):
        calls.append((task.memory, task.history))
        return "ok"

    @agent(links=["helper"], repeatable=True)
    async def boss(task):
        key = task.delegate("work", "helper")
        if task.step.attempt == 1:
            await task.save("delegated")
            raise RuntimeError("Lost my place.")
        return (key in task.delegates and task.delegates[key].output) or Wait()

    await team.host(helper, boss, echo("chat"))
    await team.client.remember("Likes tea", user="ann")
    earlier = await finish(team, "chat", "A secret", user="ann")
    result = await finish(team, "boss", user="ann", conversation_id=earlier.conversation_id)
    assert result.answer == "ok"
    assert calls == [(("Likes tea",), ())]


async def test_a_handoff_moves_ownership_once_the_receiver_acknowledges(team):
    @agent(links=["expert"], repeatable=True)
    async def desk(task):
        return Handoff("expert", "the case")

    host = await team.host(echo("expert"), desk)
    await host.set_online("expert", False)
    run = await start(team, "desk")

    async def offered():
        return len((await run.read()).steps) == 2

    await until(offered)
    assert (await run.read()).steps[0].owner is None
    await host.set_online("expert", True)
    result = await run.result()
    assert (result.answer, result.steps[0].owner) == ("expert: the case", "expert")


async def test_exactly_one_member_claims_each_task_on_the_board(team):
    claimed, release = [], asyncio.Event()

    def member(name):
        @agent(name=name, team="mill", repeatable=True)
        async def work(task):
            claimed.append((task.input, name))
            await release.wait()
            return task.input.upper()

        return work

    @agent(team="mill", leads=True, repeatable=True)
    async def miller(task):
        keys = [task.delegate(f"sack {n}", key=f"s{n}", title=f"sack {n}") for n in range(8)]
        task.delegate("sweep", "ann", key="sweep", title="sweep", after=keys[:1])
        return "done" if task.delegates else Wait(all=True)

    await team.start("gateway")
    await team.host(member("ann"), member("bob"), member("cy"), miller)

    async def board():
        tasks = (await team.http.get("/v1/teams/mill/board")).json()["tasks"]
        return {task["subject"]: task for task in tasks}

    run = await start(team, "miller")
    await until(lambda: len(claimed) == 8)
    tasks = await board()
    assert tasks["sweep"]["blocked_by"] == [tasks["sack 0"]["step"]]
    release.set()
    assert (await run.result()).answer == "done"
    assert len(claimed) == len(dict(claimed)) == 9
    tasks = await board()
    for subject, name in claimed:
        task = tasks[subject]
        assert (task["assignee"], task["status"], task["result"]) == (name, "done", subject.upper())


async def test_cancelling_the_root_stops_the_whole_tree(team):
    started, stopped = asyncio.Event(), asyncio.Event()

    @agent(repeatable=True)
    async def digger(task):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    @agent(repeatable=True)
    async def signer(task):
        return Ask("Sign?", kind="approval")

    await team.host(
        digger,
        signer,
        asker("third", ["digger", "signer"], links=["digger", "signer"]),
        asker("second", ["third"], links=["third"]),
        asker("first", ["second"], links=["second"]),
    )
    run = await start(team, "first")

    async def asked():
        return (await run.read()).questions

    await until(asked)
    await started.wait()
    result = await run.cancel()
    await stopped.wait()
    assert [step.status for step in result.steps] == ["canceled"] * 5
    assert (result.status, result.questions) == ("canceled", ())
