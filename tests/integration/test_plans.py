"""Plans on a real bus and on both stores."""

import asyncio

import pytest

from dure.sdk import DureError, Fail, Output, Task, agent
from tests.support.plans import finish
from tests.support.stack import Stack


@agent(repeatable=True)
async def shout(task: Task):
    return task.input.upper()


@agent
def echo(task: Task):
    return task.data


@agent(repeatable=True)
async def broken(task: Task):
    raise Fail("It is broken.")


@pytest.fixture
async def dure(database):
    async with Stack(database, "executor", "hub") as stack:
        await stack.host(shout, echo, broken)
        yield stack


async def test_results_flow_through_templates(dure):
    result = await finish(
        dure,
        {"id": "a", "agent": "shout"},
        {"id": "b", "agent": "echo", "input": {"said": "{{a.output}}", "n": [1, 2]}},
        fields={"text": "hi {{a.output}} \x00 😀"},
        answer="{{b.output.said}}/{{b.output.n.1}}",
    )
    assert (result.status, result.answer) == ("completed", "HI {{A.OUTPUT}} \x00 😀/2")
    assert [(step.id, step.status, step.attempt) for step in result.steps] == [
        ("a", "done", 1),
        ("b", "done", 1),
    ]


async def test_a_step_starts_when_its_own_dependencies_end(dure):
    deep = asyncio.Event()

    @agent(repeatable=True)
    async def slow(task):
        await deep.wait()

    @agent(repeatable=True)
    async def release(task):
        deep.set()

    await dure.host(slow, release)
    result = await finish(
        dure,
        {"id": "slow", "agent": "slow"},
        {"id": "quick", "agent": "shout", "after": []},
        {"id": "next", "agent": "release"},
        answer="ok",
    )
    assert result.status == "completed"


async def test_one_id_gives_one_run(dure):
    plan = {"steps": [{"id": "a", "agent": "echo", "input": "x"}]}
    first, second = await asyncio.gather(*(dure.client.submit(plan=plan, id="same") for _ in "ab"))
    await first.result()
    third = await dure.client.submit(plan=plan, id="same")
    other = await dure.client.acting_as("other").submit(plan=plan, id="same")
    assert first.id == second.id == third.id != other.id
    assert (third.view.status, third.view.steps[0].attempt) == ("completed", 1)
    with pytest.raises(DureError, match="no run"):
        await dure.client.acting_as("other").run(first.id)


async def test_an_invalid_plan_is_rejected_with_the_fix(dure):
    with pytest.raises(DureError, match=r"Step 'a'.*'shuot'.*Did you mean 'shout'"):
        await finish(dure, {"id": "a", "agent": "shuot"})


async def test_for_each_when_and_continue(dure):
    result = await finish(
        dure,
        {"id": "list", "agent": "echo", "input": ["a", "b", "c"]},
        {
            "id": "each",
            "agent": "shout",
            "for_each": "{{list.output}}",
            "input": "{{index}}{{item}}",
        },
        {"id": "never", "agent": "echo", "when": "{{each.output.0}} == other"},
        {"id": "bad", "agent": "broken", "on_failure": "continue"},
        answer="{{each.output}}|{{never.output}}|{{bad.output}}",
    )
    assert (result.status, result.answer) == ("completed", '["0A","1B","2C"]||')


async def test_a_concurrency_limit_holds_over_runs(dure):
    running, most = set(), []

    @agent(repeatable=True, concurrency=2)
    async def limited(task):
        running.add(task)
        most.append(len(running))
        await task.save("a round trip to the executor")
        running.remove(task)

    await dure.host(limited)
    step = {"id": "each", "agent": "limited", "for_each": [1, 2, 3, 4], "input": "{{item}}"}
    results = await asyncio.gather(*(finish(dure, step) for _ in range(3)))
    assert [result.status for result in results] == ["completed"] * 3
    assert (len(most), max(most)) == (12, 2)


async def test_large_outputs_travel_by_reference(settings):
    @agent(repeatable=True)
    async def large(task):
        return Output({"text": "é" * 1_500_000}, summary="long")

    @agent(repeatable=True)
    async def measure(task):
        return [len(task.input), len(task.results[0].output["text"])]

    async with Stack(settings, "executor", "hub", "gateway") as dure:
        await dure.host(large, measure)
        result = await finish(
            dure,
            {"id": "a", "agent": "large"},
            {"id": "b", "agent": "measure", "input": "{{a.output.text}}"},
        )
    assert result.answer == "[1500000,1500000]"
    assert result.steps[0].stored and len(result.steps[0].output["text"]) == 1_500_000
