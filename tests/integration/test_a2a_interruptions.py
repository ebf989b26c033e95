"""What becomes of a remote task when its step is canceled, times out or loses sight of it."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace
from starlette.responses import HTMLResponse, JSONResponse, Response

from dure.bus import open_bus
from dure.events.errors import Unavailable
from dure.hosting import Host
from dure.sdk import Agent, Fail, OutcomeUnknown, agent
from dure.sdk.testing import run_agent
from dure.worker.a2a.access import Access
from dure.worker.a2a.agent import Remote
from dure.worker.a2a.cards import parse_card
from dure.worker.a2a.spec import A2ASpec
from dure.worker.definition import Definition
from tests.support.a2a_remote import application
from tests.support.a2a_servers import task_recorded
from tests.support.asgi import serving
from tests.support.plans import finish, start
from tests.support.stack import Stack
from tests.support.waiting import until


class Door:
    """Stands before the remote agent. Calls wait until it is `open`, or get `refusal`."""

    def __init__(self, url, streaming):
        self.app = application(url, streaming=streaming)
        self.script, self.calls, self.refusal = self.app.state.script, 0, None
        self.open = asyncio.Event()
        self.open.set()

    async def __call__(self, scope, receive, send):
        if scope["method"] == "POST":
            self.calls += 1
            await self.open.wait()
        await (self.refusal or self.app)(scope, receive, send)


@asynccontextmanager
async def remote(streaming=True, repeatable=False, **options):
    """Yields the door, the agent, and the tasks that its handler has been given."""
    async with serving(lambda url: Door(url, streaming)) as door:
        spec, tasks = A2ASpec(url=door.url, poll_s=0.05, **options), []
        access = Access(spec)
        card = parse_card(await access.fetch_card(door.url), None)

        async def handle(task):
            tasks.append(task)
            return await Remote(spec, access, card, repeatable).handle(task)

        definition = Definition(name="remote", a2a=spec, repeatable=repeatable)
        yield door, Agent(definition.card(card), handle, resumable=True), tasks


@pytest.fixture
async def dure(settings):
    async with Stack(settings, "executor", "hub", "finalizer") as stack:
        await stack.host(agent(name="spare")(lambda task: "done again"))
        yield stack


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_cancel_reaches_a_task_whose_id_has_not_come_back(dure, streaming):
    async with remote(streaming) as (door, caller, tasks):
        await dure.host(caller)
        door.open.clear()
        run = await start(dure, {"id": "a", "agent": "remote", "input": "hold"})
        await until(lambda: door.calls)
        await run.cancel()
        await until(lambda: tasks[0].withdrawn)
        door.open.set()
        await until(lambda: door.script.canceled)


async def test_a_task_that_was_canceled_midway_is_redone_only_by_an_operator(dure):
    async with remote() as (door, caller, _):
        await dure.host(caller)
        run = await start(
            dure, {"id": "a", "agent": "remote", "input": "hold", "fallback": "spare"}
        )
        await task_recorded(dure.settings, run)
        await run.cancel()
        await until(lambda: door.script.canceled)
        await run.retry()
        step = (await run.wait()).steps[0]
        assert step.unknown and "part of the way" in step.error
        door.script.released.set()
        await run.resolve("a", "retry")
        assert (await run.result()).answer == "Released"
        assert len(door.script.tasks) == 2


async def test_a_failed_task_is_started_again_only_if_the_agent_is_repeatable(dure):
    step = {"id": "a", "agent": "remote", "input": "end failed", "on_failure": "abort"}
    async with remote() as (door, caller, _):
        await dure.host(caller)
        assert (await finish(dure, step)).status == "failed"
        assert len(door.script.tasks) == 1
    async with remote(repeatable=True) as (_, caller, _):
        with pytest.raises(Unavailable):
            await run_agent(caller, "end failed")


async def test_a_running_task_that_can_no_longer_be_read_has_an_unknown_outcome():
    async with remote(streaming=False) as (door, caller, _):
        running = asyncio.create_task(run_agent(caller, "hold"))
        await until(lambda: door.calls > 1)
        door.refusal = Response(status_code=401)
        with pytest.raises(OutcomeUnknown, match=r"HTTP 401.*may be running"):
            await running


GARBAGE = {
    "page": HTMLResponse("<h1>Back in a moment</h1>"),
    "not found": HTMLResponse("<h1>No such route</h1>", 404),
    "other JSON": JSONResponse({"status": "starting"}),
}


@pytest.mark.parametrize("repeatable", [True, False])
@pytest.mark.parametrize("garbage", GARBAGE)
async def test_passing_garbage_in_reply_to_a_poll_is_ridden_out(garbage, repeatable):
    async with remote(False, repeatable) as (door, caller, _):
        running = asyncio.create_task(run_agent(caller, "hold"))
        await until(lambda: door.calls > 1)
        door.refusal, calls = GARBAGE[garbage], door.calls
        await until(lambda: door.calls > calls + 1 or running.done())
        door.refusal = None
        door.script.released.set()
        assert ((await running).output, len(door.script.tasks)) == ("Released", 1)


@pytest.mark.parametrize(("repeatable", "error"), [(True, Fail), (False, OutcomeUnknown)])
async def test_lasting_garbage_in_reply_to_a_poll_ends_the_wait(repeatable, error):
    async with remote(False, repeatable, unreachable_s=0.2) as (door, caller, _):
        running = asyncio.create_task(run_agent(caller, "hold"))
        await until(lambda: door.calls > 1)
        door.refusal = GARBAGE["page"]
        with pytest.raises(error, match="not valid A2A"):
            await running


async def test_a_worker_that_takes_over_work_that_was_sent_back_attaches_to_its_task():
    async with remote() as (door, caller, _):
        first = await run_agent(caller, "end completed", feedback="Too short.")
        await run_agent(caller, "end completed", checkpoint=first.checkpoints[-1])
        assert len(door.script.tasks) == 1


async def test_a_forgotten_task_stays_unknown_for_the_next_worker():
    async with remote() as (door, caller, tasks):
        with pytest.raises(OutcomeUnknown):
            await run_agent(caller, "end completed", checkpoint={"task_id": "gone"})
        with pytest.raises(OutcomeUnknown):
            await run_agent(caller, "end completed", checkpoint=tasks[0].checkpoint)
        assert not door.script.tasks


@pytest.mark.parametrize("ending", ["failed", "rejected", "HTTP 500", "not authorized"])
async def test_a_worker_lost_before_it_reports_a_failure_leads_to_no_second_task(dure, ending):
    async with remote() as (door, caller, _):
        lost = []

        async def stalls_once(task):
            try:
                return await caller.handler(task)
            except Fail:
                if lost:
                    raise
                lost.append(len(door.script.tasks))
                await asyncio.Event().wait()

        stalling = Agent(caller.card, stalls_once, resumable=True)
        text = "auth now" if ending == "not authorized" else f"end {ending}"
        door.refusal = Response(status_code=500) if ending == "HTTP 500" else None
        async with open_bus(replace(dure.settings, drain_s=0.01)) as bus, Host(bus) as host:
            await host.add(stalling)
            run = await start(
                dure, {"id": "a", "agent": "remote", "input": text, "on_failure": "abort"}
            )
            if ending == "not authorized":
                await run.wait()
                await run.answer("no")
            await until(lambda: lost)
        calls = door.calls
        await dure.host(stalling)
        view = await run.wait()
        assert (view.status, door.calls) == ("failed", calls)
        assert ending in view.error

        door.refusal = None
        await run.retry()
        await until(lambda: len(door.script.tasks) == lost[0] + 1)
