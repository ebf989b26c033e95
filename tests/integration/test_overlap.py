"""The executor decides, reads and commits at the same time, and keeps its promises."""

import asyncio
import time

from msgspec.structs import replace

from dure.events.base import encode
from dure.events.commands import run_id_for
from dure.events.facts import RunBegan, StepAcknowledged
from dure.hosting.outbox import Outbox
from dure.sdk import agent
from dure.store.sqlite_writer import SqliteWriter
from tests.support.memory import memory_server
from tests.support.plans import facts, finish, start
from tests.support.stack import Stack
from tests.support.waiting import until

ECHO = {"steps": [{"id": "a", "agent": "echo"}], "answer": "{{a.output}}"}


@agent(repeatable=True)
async def echo(task):
    return {"input": task.input, "memory": task.memory}


async def publish_at_once(stack, principal, submissions):
    """As a plain NATS client may, without waiting for one to be accepted before the next."""
    subject, client = stack.bus.subjects.submit(principal), stack.client.acting_as(principal)
    await stack.bus.send_all([(subject, "", encode(one | {"plan": ECHO})) for one in submissions])
    names = [run_id_for(principal, one["id"]) for one in submissions]

    async def stored():
        runs = await asyncio.gather(*map(client.run, names), return_exceptions=True)
        return not any(isinstance(run, Exception) for run in runs) and runs

    return await until(stored)


async def test_a_new_executor_shows_each_run_its_own_users_facts(database):
    async with Stack(database, "executor", "hub") as stack:
        await stack.host(echo)
        for principal, users in (("shop", ["ann"]), ("bank", ["bob", "ann", "cy", "ann"] * 5)):
            await stack.client.acting_as(principal).remember(f"Uses the {principal}", "ann")
            sent = [{"id": str(n), "user": user} for n, user in enumerate(users)]
            for user, run in zip(users, await publish_at_once(stack, principal, sent), strict=True):
                shown = (await run.result()).steps[0].output["memory"]
                assert shown == ([f"Uses the {principal}"] if user == "ann" else [])
                assert len(await facts(run, RunBegan)) == 1


async def test_a_slow_memory_server_holds_up_no_run_that_has_begun(settings):
    asked, answer, go_on = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def before_recall(user):
        if user == "slow":
            asked.set()
            await answer.wait()

    @agent(repeatable=True)
    async def gate(task):
        await go_on.wait()

    async with (
        memory_server(before_recall) as (url, remembered),
        Stack(replace(settings, memory_url=url), "executor", "hub") as stack,
    ):
        await stack.host(echo, gate)
        remembered["operator", "slow"] = ["Is patient"]
        begun = await start(stack, {"id": "g", "agent": "gate"}, {"id": "e", "agent": "echo"})
        slow = asyncio.create_task(stack.client.submit(plan=ECHO, user="slow"))
        await asked.wait()
        go_on.set()
        assert (await begun.result()).status == "completed"
        assert not slow.done()
        answer.set()
        assert (await (await slow).result()).steps[0].output["memory"] == ["Is patient"]


async def test_a_message_whose_file_is_looked_up_keeps_its_place_in_the_conversation(database):
    async with Stack(database, "executor", "hub", "gateway") as stack:
        await stack.host(echo)
        file = await stack.client.upload(b"minutes", "minutes.txt")
        sent = [
            {
                "id": str(n),
                "text": str(n),
                "conversation_id": "c",
                "files": [file.id] * (n % 2 == 0),
            }
            for n in range(8)
        ]
        ended = [await run.result() for run in await publish_at_once(stack, "operator", sent)]
        assert sorted(ended, key=lambda view: view.ended_at) == ended


async def test_a_long_queue_fills_every_slot_and_no_more(database):
    slots, working, peak, full = 150, 0, 0, asyncio.Event()

    @agent(repeatable=True, concurrency=slots)
    async def limited(task):
        nonlocal working, peak
        working += 1
        peak = max(peak, working)
        if working == slots:
            full.set()
        await full.wait()
        working -= 1

    async with Stack(replace(database, worker_slots=400), "executor", "hub") as stack:
        await stack.host(limited)
        steps = [{"id": f"s{n}", "agent": "limited", "input": [n], "after": []} for n in range(300)]
        run = await start(stack, *steps, answer="done")
        assert (await run.result()).status == "completed"
        assert peak == slots


async def test_steps_that_wait_for_a_scope_leave_their_agents_slots_to_others(database):
    done = asyncio.Event()

    @agent(repeatable=True, concurrency=100)
    async def limited(task):
        if task.input == "unscoped":
            done.set()
        await done.wait()

    async with Stack(database, "executor", "hub") as stack:
        await stack.host(limited)
        step = {"agent": "limited", "scope": "one", "after": []}
        scoped = await start(stack, *(step | {"id": f"s{n}"} for n in range(70)), answer="done")
        await finish(stack, {"id": "a", "agent": "limited", "input": "unscoped"})
        assert (await scoped.result()).status == "completed"


class Commits:
    """The executor's commits, which fail as in an outage while `failing` is set."""

    def __init__(self, monkeypatch):
        self.failing, self.failed, commit = False, 0, SqliteWriter.commit

        async def unless_failing(writer, changes):
            if self.failing:
                self.failed += 1
                raise ConnectionResetError
            return await commit(writer, changes)

        monkeypatch.setattr(SqliteWriter, "commit", unless_failing)

    async def fail_twice(self):
        self.failing, enough = True, self.failed + 2
        await until(lambda: self.failed >= enough)


async def test_an_outage_does_not_reorder_a_conversation(settings, monkeypatch):
    commits = Commits(monkeypatch)
    async with Stack(settings, "executor", "hub") as stack:
        await stack.host(echo)
        commits.failing, sent = True, []
        for text in ("first", "second"):
            saying = stack.client.submit(text, plan=ECHO, conversation_id="c")
            sent.append(asyncio.create_task(saying))
            await commits.fail_twice()
        commits.failing = False
        first, second = [await (await one).result() for one in sent]
        assert first.created_at < second.created_at and first.ended_at < second.ended_at


async def test_a_claim_that_waited_out_an_outage_dates_from_its_end(settings, monkeypatch):
    commits = Commits(monkeypatch)
    monkeypatch.setattr("dure.executor.engine._STALL_S", 0.1)
    report, flush = asyncio.Event(), Outbox.flush

    async def late(outbox):
        await report.wait()
        await flush(outbox)

    @agent
    async def pay(task):
        return "paid"

    monkeypatch.setattr(Outbox, "flush", late)
    async with Stack(settings, "executor", "hub") as stack:
        await stack.host(pay, echo)
        run = await start(stack, {"id": "a", "agent": "pay"})
        commits.failing = True
        other = asyncio.create_task(stack.client.submit(plan=ECHO))
        await commits.fail_twice()
        report.set()
        await commits.fail_twice()
        commits.failing, over_at = False, time.time()
        await (await other).result()
        assert (await run.result()).answer == "paid"
        assert (await facts(run, StepAcknowledged))[0].at > over_at - 0.1
