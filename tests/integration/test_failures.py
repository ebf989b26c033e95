"""Retries, fallbacks, `on_failure`, timeouts, budgets and unknown outcomes."""

import asyncio

import pytest
from msgspec.structs import replace

from dure.events import facts as f
from dure.sdk import DureError, Fail, OutcomeUnknown, RetryLater, Usage, agent
from tests.support.plans import facts, finish, start, statuses, waiting_for
from tests.support.processes import Processes
from tests.support.stack import Stack
from tests.support.waiting import block_until, until


@agent(repeatable=True)
async def echo(task):
    """Repeats what it is given."""
    return task.input


@agent(repeatable=True)
async def broken(task):
    """Translates documents into French."""
    raise Fail("It is broken.")


@agent(repeatable=True)
async def forever(task):
    task.write("so far")
    await asyncio.Event().wait()


@pytest.fixture
async def dure(settings):
    settings = replace(settings, offline_timeout_s=0.5)
    async with Stack(settings, "executor", "hub", "finalizer", "planner") as stack:
        await stack.host(echo, broken, forever)
        yield stack


async def test_only_a_repeatable_agent_is_retried_after_an_error(dure):
    keys = {"again": [], "once": []}

    def flaky(task):
        keys[task.step.agent].append(task.idempotency_key)
        if task.step.attempt < 3:
            raise ValueError("a hiccup \x00 \ud800")
        return "fine"

    await dure.host(agent(name="again", repeatable=True)(flaky), agent(name="once")(flaky))
    run = await start(dure, {"id": "a", "agent": "again"})
    assert (await run.result()).answer == "fine"
    assert len(keys["again"]) == 3 and len(set(keys["again"])) == 1
    delays = [fact.not_before - fact.at for fact in await facts(run, f.StepRetried)]
    assert 0.025 <= delays[0] <= 0.05 <= delays[1] <= 0.1

    result = await finish(dure, {"id": "a", "agent": "once", "on_failure": "abort"})
    assert (result.status, len(keys["once"])) == ("failed", 1)
    assert "ValueError: a hiccup" in result.error


async def test_retry_after_is_honoured_for_any_agent(dure):
    @agent
    async def busy(task):
        if task.step.attempt == 1:
            raise RetryLater(delay_s=0.3)
        return "done"

    await dure.host(busy)
    run = await start(dure, {"id": "a", "agent": "busy"})
    assert (await run.result()).answer == "done"
    [retried], (_, second) = await facts(run, f.StepRetried), await facts(run, f.StepRequested)
    assert second.at >= retried.at + 0.3


@pytest.mark.parametrize("how", [{"fallback": "twin"}, {"fallback": "auto"}, {}])
async def test_a_fallback_or_a_new_plan_takes_over(dure, how):
    twin = agent(name="twin", description=broken.card.description, repeatable=True)
    await dure.host(twin(lambda task: f"{task.input} en français"))
    run = await start(
        dure,
        {"id": "first", "agent": "echo", "input": "text"},
        {"id": "a", "agent": "broken", "input": "{{first.output}}"} | how,
        {"id": "last", "agent": "echo", "input": "{{a.output}}!"},
    )
    result = await run.result()
    assert (result.status, result.answer) == ("completed", "text en français!")
    assert result.steps[0].attempt == 1
    assert len(await facts(run, f.PlanAdopted)) == (1 if how else 2)


async def test_without_another_way_other_branches_finish_and_the_failure_is_named(dure):
    result = await finish(
        dure,
        {"id": "bad", "agent": "broken"},
        {"id": "after", "agent": "echo"},
        {"id": "good", "agent": "echo", "input": "one", "after": []},
        {"id": "more", "agent": "echo", "input": "{{good.output}} two"},
    )
    assert statuses(result) == {"bad": "failed", "after": "skipped", "good": "done", "more": "done"}
    assert result.status == "failed"
    assert "one two" in result.answer and "It is broken." in result.answer


async def test_three_failures_end_a_run_but_continue_steps_do_not_count(dure):
    steps = [{"id": f"s{n}", "agent": "broken", "input": str(n), "after": []} for n in range(4)]
    last = {"id": "last", "agent": "echo", "input": "end"}
    stopped = await finish(dure, *steps, last, max_parallel=1)
    assert "3 steps have failed" in stopped.error and statuses(stopped)["s3"] == "skipped"
    lenient = [step | {"on_failure": "continue"} for step in steps]
    assert (await finish(dure, *lenient, last, answer="{{last.output}}")).status == "completed"


async def test_a_step_and_a_run_time_out(dure):
    step = {"id": "a", "agent": "forever", "on_failure": "abort"}
    result = await finish(dure, step | {"timeout_s": 0.1, "attempts": 2})
    assert "limit of 0.1 s" in result.error and result.steps[0].attempt == 2
    quick = {"id": "ok", "agent": "echo", "input": "kept"}
    for seconds in (2, 8, 32):  # On a busy machine, the first step may need more of the budget.
        result = await finish(dure, quick, step, fields={"budget": {"seconds": seconds}})
        assert f"budget of {seconds} s" in result.error
        if statuses(result).get("ok") == "done":
            break
    assert "kept" in result.answer


async def test_budgets_for_steps_and_tokens(dure):
    await dure.host(agent(name="costly")(lambda task: task.count(Usage(60, 0, 1)) or "x"))
    steps = [{"id": f"s{n}", "agent": "costly"} for n in range(4)]
    for budget in ({"steps": 2}, {"tokens": 100}):
        result = await finish(dure, *steps, fields={"budget": budget})
        assert list(statuses(result).values()) == ["done", "done", "skipped", "skipped"]
        assert "budget" in result.error and result.usage.tokens == 120


async def test_work_for_an_offline_agent_waits_visibly_then_times_out(dure):
    host = await dure.host()
    await host.remove("echo")
    run = await start(dure, {"id": "a", "agent": "echo", "on_failure": "abort"})
    assert "no worker of 'echo' is online" in (await run.result()).error
    assert await facts(run, f.StepHeld)


async def test_an_unknown_outcome_keeps_its_scope_until_an_operator_decides(dure):
    calls = []

    @agent
    async def pay(task):
        calls.append(task.step.resolution)
        raise OutcomeUnknown("The bank did not answer.")

    await dure.host(pay)
    caller = dure.client.acting_as("shop")
    step = {"id": "a", "agent": "pay", "scope": "till", "fallback": "echo"}
    run = await caller.submit(plan={"steps": [step]})
    view = await run.wait()
    assert (view.status, view.questions, view.steps[0].unknown) == ("blocked", (), True)
    behind = await caller.submit(plan={"steps": [step | {"agent": "echo", "input": "next"}]})
    await waiting_for(behind, "the scope 'till'")
    with pytest.raises(DureError, match="Only an operator"):
        await run.resolve("a", "skip")

    operators = await dure.client.run(run.id)
    await operators.resolve("a", "retry")
    await waiting_for(run, "The bank did not answer.")
    await operators.resolve("a", "done", "paid by hand")
    assert (await run.result()).answer == "paid by hand"
    assert (await behind.result()).answer == "next"
    assert calls == [None, "retry"]


@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_a_blocking_handler_outlasts_its_lease_and_runs_once(settings, tmp_path, kind):
    """The worker is a process of its own, as the async handler blocks its whole event loop."""
    source = "import time, dure.sdk\n@dure.sdk.agent\n{}def slow(task): time.sleep(8)"
    (tmp_path / "slow.py").write_text(source.format("async " if kind == "async" else ""))
    settings = replace(settings, lease_s=6.0)
    async with (
        Stack(settings, "executor", "hub") as dure,
        Processes(settings, [tmp_path / "slow.py"]) as processes,
    ):
        await processes.start("worker")
        view = await (await start(dure, {"id": "a", "agent": "slow"})).wait()
    assert (view.status, view.steps[0].attempt) == ("completed", 1)


async def test_a_twin_makes_up_for_an_unrepeatable_agent_only_on_a_yes(dure):
    charged = []

    def charge(task):
        charged.append(task.step.agent)
        raise TimeoutError

    await dure.host(
        *(agent(name=name, description="Charges a card.")(charge) for name in ("one", "two"))
    )
    view = await (await start(dure, {"id": "a", "agent": "one"})).wait()
    assert (view.questions[0].kind, charged) == ("approval", ["one"])


async def test_a_retry_asks_before_it_repeats_what_a_cancel_cut_short(dure):
    paying = []

    @agent
    def pay(task):
        paying.append(task)
        block_until(lambda: task.canceled)
        return "paid"

    await dure.host(pay)
    run = await start(dure, {"id": "a", "agent": "pay"})
    await until(lambda: paying)
    await run.cancel()
    await until(lambda: facts(run, f.WorkerStopped))
    assert (await run.read()).steps[0].output == "paid"
    assert "may have had its effect" in (await run.retry()).steps[0].error
