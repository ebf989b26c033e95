"""The team patterns against the real executor, with agent and model calls counted."""

import pytest
from msgspec.structs import replace

from dure.sdk import Fail, Handoff, Wait, agent
from tests.support.model import Call, Say, ScriptedModel
from tests.support.stack import Stack
from tests.support.teams import LEVELS, crew, supervisor

SERVICES = ("executor", "hub", "planner", "finalizer")


async def orchestrate(stack, pattern, text="Ask maths", **fields):
    return await (await stack.client.submit(text, pattern=pattern, **fields)).result()


async def test_each_pattern_makes_its_calls_and_none_to_the_model(settings):
    calls, counts = [], {}
    with ScriptedModel() as server:
        async with Stack(server.configure(settings), *SERVICES) as stack:
            await stack.host(*crew(calls))
            for pattern in ("hierarchical", "market", "blackboard", "hierarchical,blackboard"):
                calls.clear()
                result = await orchestrate(stack, pattern)
                assert result.status == "completed"
                assert "RESULT of" in result.answer
                counts[pattern] = len(calls), sum("RESULT of" in prompt for _, prompt in calls)
    assert counts == {
        "hierarchical": (4, 3),
        "market": (1, 0),
        "blackboard": (4, 0),
        "hierarchical,blackboard": (8, 7),
    }
    assert all(f"RESULT of {name}" in calls[-1][1] for name in LEVELS)
    assert not server.requests


@pytest.mark.parametrize(("at_once", "model_calls"), [(4, 2), (1, 5)])
async def test_a_supervisor_has_a_tool_for_each_member(settings, at_once, model_calls):
    calls = []
    with ScriptedModel(respond=supervisor(at_once)) as server:
        configured = replace(server.configure(settings), supervisor_prompt="Be brisk.")
        async with Stack(configured, *SERVICES) as stack:
            await stack.host(*crew(calls))
            result = await orchestrate(stack, "supervisor")
    assert result.answer == " / ".join(f"RESULT of {name}" for name in sorted(LEVELS))
    assert (len(calls), len(server.requests)) == (4, model_calls)
    assert server.requests[0].tools == [f"agent_{name}" for name in sorted(LEVELS)]
    assert server.requests[0].messages[0]["content"] == "Be brisk."


async def test_a_supervisor_hears_of_its_own_mistakes_and_of_failures(settings):
    @agent(name="고장")
    async def broken(task):
        raise Fail("Out of ink.")

    mistakes = Say(calls=[Call("agent_nobody", {"task": "x"})])

    def call_it(request):
        return Say(calls=[Call(request.tools[0], {"task": "x"}), Call(request.tools[0], "{")])

    with ScriptedModel(mistakes, call_it, "Sorry.") as server:
        async with Stack(server.configure(settings), *SERVICES) as stack:
            await stack.host(broken)
            result = await orchestrate(stack, "supervisor")
    assert result.answer == "Sorry."
    unknown, failed, malformed = server.requests[-1].tool_results
    assert "no tool 'agent_nobody'" in unknown
    assert "Out of ink." in failed
    assert "JSON" in malformed


async def test_a_failure_stops_a_pipeline_and_promoted_results_are_remembered(settings):
    @agent(tags=["break"])
    async def breaker(task):
        raise Fail("Snapped.")

    calls = []
    async with Stack(settings, *SERVICES) as stack:
        await stack.host(breaker, *crew(calls))
        stopped = await orchestrate(stack, "market,blackboard", "Break")
        assert (stopped.status, calls) == ("failed", [])
        assert "Snapped." in stopped.answer

        await orchestrate(stack, "blackboard", agents=["scout"], user="ann")
        await orchestrate(stack, "blackboard", agents=["tidy"], user="ann", promote=True)
        await orchestrate(stack, "market", user="ann")
        await orchestrate(stack, "market", user="bob")
    (_, for_ann), (_, for_bob) = calls[-2:]
    assert "RESULT of tidy" in for_ann
    assert "RESULT of scout" not in for_ann
    assert "RESULT" not in for_bob


async def test_in_a_network_work_is_forwarded_and_never_returns(settings):
    seen = []

    def node(name, description):
        @agent(name=name, description=description, repeatable=True)
        async def work(task):
            seen.append((name, {peer.name for peer in task.peers}))
            return Handoff() if task.peers else f"{name} did it"

        return work

    async with Stack(settings, *SERVICES) as stack:
        await stack.host(
            node("cook", "Cooks."), node("tax", "Files tax returns."), node("law", "Tax law.")
        )
        result = await orchestrate(stack, "network", "File my tax return")
    assert seen == [("tax", {"law", "cook"}), ("law", {"cook"}), ("cook", set())]
    assert result.answer == "cook did it"


async def test_a_teams_lead_can_call_for_a_pattern(settings):
    @agent(team="t", leads=True, repeatable=True)
    async def boss(task):
        key = task.delegate("Count", "orchestrate:hierarchical", key="all")
        return task.delegates[key].output if task.delegates else Wait(all=True)

    @agent(team="t", repeatable=True)
    async def junior(task):
        return f"{task.input} one"

    @agent(team="t", level=1, repeatable=True)
    async def senior(task):
        return f"{task.results[0].output} two"

    async with Stack(settings, *SERVICES) as stack:
        await stack.host(boss, junior, senior)
        run = await stack.client.submit("Go", plan={"steps": [{"id": "a", "agent": "boss"}]})
        assert "Count one two" in (await run.result()).answer


async def test_a_called_for_pipeline_may_end_with_a_supervisor(settings):
    @agent(links=list(LEVELS), repeatable=True)
    async def boss(task):
        key = task.delegate("Ask maths", "orchestrate:market,supervisor")
        return task.delegates[key].output if task.delegates else Wait(all=True)

    calls = []
    with ScriptedModel(respond=supervisor(4)) as server:
        async with Stack(server.configure(settings), *SERVICES) as stack:
            await stack.host(*crew(calls), boss)
            run = await stack.client.submit("Go", plan={"steps": [{"id": "a", "agent": "boss"}]})
            assert (await run.result()).answer.count("RESULT of") == 4
    assert len(calls) == 5
    assert "RESULT of maths" in server.requests[0].text


async def test_a_step_of_the_lead_is_a_synthesis_turn(settings):
    steps = [{"id": "a", "agent": "scout"}, {"id": "b", "agent": "lead", "input": "Sum up"}]
    with ScriptedModel("In short.") as server:
        async with Stack(server.configure(settings), *SERVICES) as stack:
            await stack.host(*crew([]))
            run = await stack.client.submit(plan={"steps": steps, "answer": "{{b.output}}"})
            assert (await run.result()).answer == "In short."
    assert "RESULT of scout" in server.requests[0].text
    assert not server.requests[0].tools
