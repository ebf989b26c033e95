"""The handoff contract: what the executor refuses, and the reason that it records."""

import asyncio

import pytest
from msgspec.structs import replace

from dure.bus import open_bus
from dure.events import facts as f
from dure.events.cards import Card, Profile
from dure.events.hub import Announce
from dure.events.values import Result
from dure.events.work import Failure, Receipt, StepRequest, Verdict
from dure.hosting import Host
from dure.sdk import Ask, Output, agent
from tests.support.plans import facts, finish, start, statuses, waiting_for
from tests.support.stack import Stack
from tests.support.waiting import until


@pytest.fixture
async def dure(settings):
    async with Stack(settings, "executor", "hub", "finalizer", "planner") as stack:
        yield stack


async def test_receipts_that_break_the_contract_are_refused(dure):
    bus, requests, verdicts = dure.bus, asyncio.Queue(), asyncio.Queue()
    await bus.call(bus.subjects.announce("pay"), Announce(Card("pay"), "w", Profile()), None)

    async def send(request, token, status, sender="pay", **fields):
        names = (request.run, request.step, request.attempt, request.turn, "w", token)
        receipt = Receipt(*names, 1, status, **{"acknowledged_at": 1.0, "confirm": True} | fields)
        await bus.publish(bus.subjects.receipts(request.lane, sender), [receipt])
        return await verdicts.get()

    async with (
        bus.listen(
            bus.subjects.work("pay", "*", "*"), StepRequest, lambda _, m: requests.put_nowait(m)
        ),
        bus.listen(bus.subjects.verdicts("*", "w"), Verdict, lambda _, m: verdicts.put_nowait(m)),
    ):
        run = await start(dure, {"id": "a", "agent": "pay", "deliverable": "a receipt"})
        first = await requests.get()
        forged = {"result": Result("forged")}
        assert (await send(first, "t1", "done", "other", **forged)).stop
        assert (await send(first, "t2", "acknowledged", acknowledged_at=None)).stop
        assert (await send(first, "t3", "done", **forged)).stop
        assert not (await send(first, "t4", "acknowledged")).stop
        assert (await send(first, "t5", "acknowledged")).stop, "the first claim wins"
        await send(first, "t4", "failed", failure=Failure("busy", "later", 0))
        while (second := await requests.get()).attempt == 1:
            continue
        assert (await send(first, "t6", "done", **forged)).stop
        await send(second, "t7", "acknowledged")
        await send(second, "t7", "done", result=Result("paid"))
        assert (await send(second, "t8", "done", **forged)).stop

    assert (await run.result()).answer == "paid"
    assert first.contract.deliverable == "a receipt"
    assert [refusal.code for refusal in await facts(run, f.Refused)] == [
        "wrong_sender",
        "no_acknowledgement",
        "no_claim",
        "old_attempt",
        "superseded",
    ]


async def test_a_failed_check_sends_the_step_back_with_the_reason(dure):
    heard = []

    @agent(repeatable=True)
    async def writer(task):
        heard.append(task.feedback)
        return {"total": 3 if task.feedback else "three"}

    @agent(repeatable=True)
    async def reader(task):
        return {"passed": True, "evidence": f"I read {task.data['output']}."}

    await dure.host(writer, reader)
    check = {"schema": {"properties": {"total": {"type": "integer"}}}, "verifier": "reader"}
    result = await finish(dure, {"id": "a", "agent": "writer", "check": check})
    assert (result.answer, result.steps[0].status) == ('{"total":3}', "verified")
    assert heard[0] is None and "integer" in heard[1]
    assert "I read {'total': 3}." in result.steps[0].evidence


async def test_verified_needs_evidence_and_retries_are_bounded(dure):
    await dure.host(
        agent(name="writer", repeatable=True)(lambda task: "draft"),
        agent(name="nodder", repeatable=True)(lambda task: {"passed": True}),
    )
    step = {"id": "a", "agent": "writer", "check": {"verifier": "nodder", "retries": 1}}
    run = await start(dure, step | {"on_failure": "abort"}, {"id": "b", "agent": "writer"})
    result = await run.result()
    assert (result.status, result.steps[0].attempt) == ("failed", 2)
    assert statuses(result)["b"] == "skipped"
    assert [refusal.code for refusal in await facts(run, f.Refused)] == ["no_evidence"] * 2


async def test_a_failed_check_repeats_an_unrepeatable_agent_only_on_a_yes(dure):
    calls = []
    await dure.host(agent(name="order")(lambda task: calls.append(1) or "?"))
    run = await start(dure, {"id": "a", "agent": "order", "check": {"pattern": "placed"}})
    assert "It has run once" in (await run.wait()).questions[0].text
    await run.answer("no")
    await run.result()
    assert calls == [1]


async def test_a_step_goes_to_the_worker_that_has_its_capabilities(dure):
    await dure.host(agent(name="ship")(lambda task: "plain"))
    run = await start(dure, {"id": "a", "agent": "ship", "requires": ["push", "deploy"]})
    await waiting_for(run, "has the capabilities push, deploy")
    able = replace(dure.settings, capabilities="deploy, push")
    async with open_bus(able) as bus, Host(bus) as host:
        await host.add(agent(name="ship")(lambda task: "able"))
        assert (await run.result()).answer == "able"


async def test_a_scope_has_one_owner_and_crossed_scopes_do_not_deadlock(database):
    owners, overlaps = set(), []

    @agent(repeatable=True)
    async def edit(task):
        scopes = set(task.step.contract.scope)
        overlaps.append(owners & scopes)
        owners.update(scopes)
        await task.save("a round trip to the executor")
        owners.difference_update(scopes)

    async with Stack(database, "executor", "hub") as dure:
        await dure.host(edit)
        orders = [["x", "y"], ["y", "x"], ["x"], ["y", "z"]] * 3
        results = await asyncio.gather(
            *(finish(dure, {"id": "a", "agent": "edit", "scope": scope}) for scope in orders)
        )
    assert {result.status for result in results} == {"completed"}
    assert overlaps == [set()] * 12


async def test_a_second_request_for_an_action_and_stale_revisions_are_refused(dure):
    working, go = asyncio.Event(), asyncio.Event()

    @agent
    async def merge(task):
        working.set()
        await go.wait()
        return Output("merged", revision="r3")

    async def refusal(run):
        assert (await run.result()).status == "failed"
        return [one.code for one in await facts(run, f.Refused)]

    await dure.host(merge)
    step = {"id": "a", "agent": "merge", "on_failure": "abort"}
    await dure.client.advance("repo", "r1")
    first = await start(dure, step | {"scope": "repo", "action": "merge-7"})
    await working.wait()
    assert await refusal(await start(dure, step | {"action": "merge-7"})) == ["duplicate_action"]

    await dure.client.advance("repo", "r2")
    go.set()
    assert await refusal(first) == ["stale_revision"]
    assert (await finish(dure, step | {"scope": "repo", "revision": "r2"})).answer == "merged"
    late = await start(dure, step | {"scope": "repo", "revision": "r2"})
    assert await refusal(late) == ["stale_revision"]
    assert late.view.steps[0].attempt == 0


async def test_a_started_step_resumes_only_on_a_compatible_version(dure):
    def version(name, **card):
        return agent(name="form", version=name, **card)(
            lambda task: name if task.answers else Ask("Name?")
        )

    host = await dure.host(version("1"))
    run = await start(dure, {"id": "a", "agent": "form"})
    await run.wait()
    await host.add(version("2"))

    async def upgraded():
        return [profile.version for profile in (await dure.client.agents())[0].profiles] == ["2"]

    await until(upgraded)
    await run.answer("Ada")
    await waiting_for(run, "no worker runs version '1'")
    await host.add(version("3", compatible=["1"]))
    assert (await run.result()).answer == "3"
