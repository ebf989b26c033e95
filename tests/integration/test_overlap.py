"""The executor decides, reads and commits at the same time, and keeps its promises."""

import asyncio

from msgspec.structs import replace

from dure.events.base import encode
from dure.events.commands import run_id_for
from dure.events.facts import RunBegan
from dure.sdk import agent
from tests.support.memory import memory_server
from tests.support.plans import facts, start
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
