"""Work that may have had its effect is not redone by a retry, a fallback or a follow-up."""

import asyncio

import pytest
from msgspec.structs import replace

from dure.bus import open_bus
from dure.events import facts as f
from dure.events.cards import PLANNER, Card
from dure.hosting import Host
from dure.sdk import Agent, DureError, Fail, OutcomeUnknown, agent
from dure.sdk.testing import run_agent
from dure.worker.command.agent import Command, CommandFailed
from dure.worker.command.spec import CommandSpec
from tests.support.plans import facts, start, statuses
from tests.support.stack import Stack
from tests.support.waiting import until


@agent(repeatable=True)
async def broken(task):
    raise Fail("It is broken.")


@pytest.fixture
async def dure(settings):
    async with Stack(settings, "executor", "hub", "finalizer") as stack:
        await stack.host(broken, agent(name="spare")(lambda task: "done again"))
        yield stack


def payer(calls, **card):
    """Hangs the first time."""

    @agent(**card)
    async def pay(task):
        """Pays an invoice."""
        await task.save("paying")
        calls.append(task.step.resolution)
        if len(calls) == 1:
            await asyncio.Event().wait()
        return "paid"

    return pay


async def canceled_at_work(dure, step, **card):
    calls = []
    await dure.host(payer(calls, **card))
    run = await start(dure, {"id": "a"} | step)
    await until(lambda: calls)
    await run.cancel()
    await until(lambda: facts(run, f.WorkerStopped))
    return run, calls


async def test_a_retry_leaves_a_step_that_was_canceled_at_work_to_an_operator(dure):
    run, calls = await canceled_at_work(dure, {"agent": "pay"})
    view = await run.retry()
    assert (view.status, view.questions, view.steps[0].unknown) == ("blocked", (), True)
    await run.resolve("a", "retry")
    assert (await run.result()).answer == "paid"
    assert calls == [None, "retry"]


@pytest.mark.parametrize(("choice", "answer"), [("retry", "paid"), ("done", "by hand")])
async def test_a_retry_does_not_start_a_fallback_again_that_was_at_work(dure, choice, answer):
    run, calls = await canceled_at_work(dure, {"agent": "broken", "fallback": "pay"})
    with pytest.raises(DureError, match=f"dure resolve {run.id} 'a>1'"):
        await run.retry()
    await run.resolve("a>1", choice, "by hand")
    await run.retry()
    assert (await run.result()).answer == answer
    assert len(calls) == (2 if choice == "retry" else 1)


CHECKED = {"check": {"pattern": "paid|by hand"}}


@pytest.mark.parametrize("resumable", [True, False])
@pytest.mark.parametrize(
    ("step", "name"),
    [
        ({"agent": "pay"}, "a"),
        ({"agent": "pay", "for_each": [1]}, "a[0]"),
        ({"agent": "broken", "fallback": "pay"}, "a>1"),
    ],
    ids=["planned", "item", "fallback"],
)
async def test_what_is_resolved_as_done_after_the_end_is_checked_by_a_retry(
    dure, step, name, resumable
):
    run, calls = await canceled_at_work(dure, step | CHECKED, resumable=resumable)
    await run.resolve(name, "done", "by hand")
    with pytest.raises(DureError, match="is not unknown"):
        await run.resolve(name, "retry")
    await run.retry()
    view = await run.wait()
    assert (view.status, statuses(view)[name], len(calls)) == ("completed", "verified", 1)
    assert "by hand" in view.answer


async def test_an_operators_output_that_fails_the_check_is_not_used(dure):
    run, calls = await canceled_at_work(dure, {"agent": "pay"} | CHECKED)
    await run.resolve("a", "done", "who knows")
    await run.retry()
    view = await run.wait()
    assert (len(calls), [question.kind for question in view.questions]) == (1, ["approval"])


@pytest.mark.parametrize("ended", [True, False])
async def test_a_check_that_was_canceled_starts_over_with_the_operators_output(dure, ended):
    seen = []

    @agent(repeatable=True)
    async def judge(task):
        seen.append(task.data["output"])
        if len(seen) == 1:
            await asyncio.Event().wait()
        return {"passed": True, "evidence": "It is in the ledger."}

    await dure.host(judge)
    run = await start(dure, {"id": "a", "agent": "spare", "check": {"verifier": "judge"}})
    await until(lambda: seen)
    await run.cancel()
    if not ended:
        await run.retry()
    await run.resolve("a", "done", "by hand")
    if ended:
        await run.retry()
    assert ((await run.wait()).answer, seen) == ("by hand", ["done again", "by hand"])


async def test_a_retry_from_a_step_does_not_replace_an_item_with_an_unknown_outcome(dure):
    @agent
    async def send(task):
        raise OutcomeUnknown("The line went dead.")

    await dure.host(send)
    run = await start(dure, {"id": "a", "agent": "send", "for_each": [1]})
    await run.wait()
    await run.cancel()
    with pytest.raises(DureError, match=r"'a\[0\]' may have had its effect"):
        await run.retry("a")


async def test_a_retry_from_a_step_does_not_drop_the_checkpoint_of_work_in_doubt(dure):
    run, calls = await canceled_at_work(dure, {"agent": "pay"}, resumable=True)
    with pytest.raises(DureError, match="may have had its effect"):
        await run.retry("a")
    await run.resolve("a", "retry")
    await run.retry("a")
    assert ((await run.result()).answer, len(calls)) == ("paid", 2)


@pytest.mark.parametrize("resumable", [True, False])
async def test_a_timeout_is_not_a_failure_for_a_fallback_to_make_up(dure, resumable):
    stopped = []

    @agent(resumable=resumable)
    async def pay(task):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            stopped.append(True)
            if resumable:
                raise
            raise ConnectionError("The call was broken off.") from None

    step = {"id": "a", "agent": "pay", "timeout_s": 5, "attempts": 1, "fallback": "spare"}
    async with open_bus(dure.settings) as bus, Host(bus) as host:
        await host.add(pay)
        run = await start(dure, step)
        await run.wait()
        await until(lambda: stopped or resumable)
    # The worker has drained, so this comes after its last receipt.
    await run.feedback(False)
    view = await run.read()
    assert statuses(view) == {"a": "blocked"} and view.steps[0].unknown


async def test_no_fallback_takes_over_while_a_delegate_may_have_had_its_effect(dure):
    calls = []

    @agent(repeatable=True, links=["pay"])
    async def boss(task):
        task.delegate("the invoice", "pay")
        await until(lambda: calls)
        raise Fail("It gave up.")

    await dure.host(payer(calls), boss)
    result = await (await start(dure, {"id": "a", "agent": "boss", "fallback": "spare"})).result()
    assert (result.status, [step.agent for step in result.steps]) == ("failed", ["boss", "pay"])
    assert "its fallback might repeat" in result.error


async def test_a_failed_check_asks_first_while_a_delegate_may_have_had_its_effect(dure):
    calls = []

    @agent(repeatable=True, links=["pay"])
    async def boss(task):
        task.delegate("the invoice", "pay")
        await until(lambda: calls)
        return "paid" if task.feedback else "under way"

    await dure.host(payer(calls), boss)
    run = await start(dure, {"id": "a", "agent": "boss"} | CHECKED)
    view = await run.wait()
    assert (len(calls), [question.kind for question in view.questions]) == (1, ["approval"])
    assert "may have had its effect" in view.questions[0].text
    await run.answer("yes")
    assert ((await run.result()).status, len(calls)) == ("completed", 2)


async def test_a_new_plan_asks_first_while_a_delegate_may_have_had_its_effect(settings):
    calls = []

    async def boss(task):
        """Sees to it that invoices are settled."""
        task.delegate("the invoice", "pay")
        await until(lambda: calls)
        raise Fail("It gave up.")

    twins = [agent(name=name, repeatable=True, links=["pay"])(boss) for name in ("boss", "chief")]
    async with Stack(settings, "executor", "hub", "planner", "finalizer") as dure:
        await dure.host(payer(calls), *twins)
        view = await (await start(dure, {"id": "a", "agent": "boss"})).wait()
    assert (len(calls), [question.kind for question in view.questions]) == (1, ["approval"])


async def test_nothing_replaces_interrupted_work_that_no_worker_came_to_resume(settings):
    calls, settings = [], replace(settings, offline_timeout_s=0.5, drain_s=0.01)
    async with Stack(settings, "executor", "hub", "finalizer") as dure:
        await dure.host(agent(name="spare")(lambda task: "done again"))
        async with open_bus(settings) as bus, Host(bus) as host:
            await host.add(payer(calls, resumable=True))
            run = await start(dure, {"id": "a", "agent": "pay", "fallback": "spare"})
            await until(lambda: calls)
        results = [await run.result()]
        await run.retry()
        results.append(await run.result())
        for result in results:
            assert statuses(result) == {"a": "failed"}
            assert "interrupted at work" in result.error
        with pytest.raises(DureError, match="may have had its effect"):
            await run.retry("a")


async def test_nothing_replaces_canceled_work_that_no_worker_came_to_resume(settings):
    calls, settings = [], replace(settings, offline_timeout_s=0.5)
    async with Stack(settings, "executor", "hub", "finalizer") as dure:
        await dure.host(agent(name="spare")(lambda task: "done again"))
        async with open_bus(settings) as bus, Host(bus) as host:
            await host.add(payer(calls, resumable=True))
            run = await start(dure, {"id": "a", "agent": "pay", "fallback": "spare"})
            await until(lambda: calls)
            await run.cancel()
        await run.retry()
        result = await run.result()
    assert statuses(result) == {"a": "failed"}
    assert "interrupted at work" in result.error


@pytest.mark.parametrize(("repeatable", "error"), [(False, OutcomeUnknown), (True, CommandFailed)])
async def test_a_command_that_is_killed_has_an_unknown_outcome(tmp_path, repeatable, error):
    card = Card("tool", kind="command", repeatable=repeatable)
    command = Command(card, CommandSpec(run=("sh", "-c", "kill -9 $$")), tmp_path)
    with pytest.raises(error, match="by a signal"):
        await run_agent(Agent(card, command.run))


@pytest.mark.parametrize("resumable", [True, False])
async def test_a_follow_up_asks_before_it_repeats_what_it_interrupted(settings, resumable):
    calls, services = [], ("executor", "hub", "classifier", "planner", "finalizer")
    async with Stack(settings, *services) as dure:
        await dure.host(payer(calls, resumable=resumable))
        await dure.client.submit("Pay the invoice", conversation_id="c")
        await until(lambda: calls)
        run = await dure.client.submit(
            "Actually, make it half instead", conversation_id="c", when_busy="interrupt"
        )
        view = await run.wait()
    assert (view.intent, view.questions[0].kind) == ("continuation_request", "approval")
    assert len(calls) == 1


@pytest.mark.parametrize(
    "step", [{"agent": "pay", "for_each": [1]}, {"agent": "broken", "fallback": "pay"}], ids=str
)
async def test_a_follow_up_asks_before_it_repeats_work_that_was_handed_on(settings, step):
    calls, services = [], ("executor", "hub", "classifier", "planner", "finalizer")
    async with Stack(settings, *services) as dure:
        await dure.host(broken, payer(calls))
        plan = {"steps": [{"id": "a"} | step]}
        await dure.client.submit("Pay the invoice", plan=plan, conversation_id="c")
        await until(lambda: calls)
        run = await dure.client.submit(
            "Actually, make it half instead", conversation_id="c", when_busy="interrupt"
        )
        view = await run.wait()
    assert (len(calls), [question.kind for question in view.questions]) == (1, ["approval"])


async def test_a_follow_ups_second_plan_asks_before_it_repeats_what_was_interrupted(settings):
    async def plan(task):
        name = "pay" if task.data.get("mode") == "replan" else "broken"
        return {"plan": {"steps": [{"id": name, "agent": name}]}}

    calls, first = [], {"steps": [{"id": "a", "agent": "pay"}]}
    async with Stack(settings, "executor", "hub", "classifier", "finalizer") as dure:
        await dure.host(broken, payer(calls), Agent(Card(PLANNER, repeatable=True), plan))
        await dure.client.submit("Pay the invoice", plan=first, conversation_id="c")
        await until(lambda: calls)
        run = await dure.client.submit(
            "Actually, make it half instead", conversation_id="c", when_busy="interrupt"
        )
        view = await run.wait()
    assert (len(calls), [question.kind for question in view.questions]) == (1, ["approval"])


async def test_a_resolved_step_leaves_its_place_to_the_step_that_it_waits_for(dure):
    calls, drafts = [], []

    @agent(repeatable=True)
    async def draft(task):
        drafts.append(True)
        if len(drafts) == 2:
            await asyncio.Event().wait()
        return "the invoice"

    await dure.host(draft, payer(calls))
    steps = ({"id": "a", "agent": "draft"}, {"id": "b", "agent": "pay"})
    run = await start(dure, *steps, max_parallel=1)
    await until(lambda: calls)
    await run.cancel()
    await run.resolve("b", "skip")
    await run.retry("a")
    await until(lambda: len(drafts) == 2)
    await run.cancel()
    await run.retry()
    await run.resolve("b", "retry")
    await until(lambda: len(calls) == 2)
