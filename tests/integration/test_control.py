"""Cancel, retry, replay, draining and dead letters."""

import asyncio

import pytest
from sqlalchemy import delete, select

from dure.bus import open_bus
from dure.events import facts as f
from dure.executor.core import receipts
from dure.hosting import Host
from dure.sdk import Ask, DureError, Fail, agent
from dure.store import tables
from dure.store.db import open_store
from dure.store.replay import rebuild
from tests.support.plans import facts, finish, start, statuses
from tests.support.stack import Stack
from tests.support.waiting import until


@agent(repeatable=True)
async def echo(task):
    return task.input


@pytest.fixture
async def dure(settings):
    async with Stack(settings, "executor", "hub", "finalizer") as stack:
        await stack.host(echo)
        yield stack


async def test_cancel_reaches_the_agent_and_keeps_partial_output(dure):
    writing, withdrawn = asyncio.Event(), asyncio.Event()

    @agent
    async def writer(task):
        task.write("Once upon")
        writing.set()
        try:
            await asyncio.Event().wait()
        finally:
            if task.withdrawn:
                withdrawn.set()

    await dure.host(writer)
    run = await start(
        dure, {"id": "a", "agent": "writer", "scope": "book"}, {"id": "b", "agent": "echo"}
    )
    await writing.wait()
    assert statuses(await run.cancel()) == {"a": "canceled", "b": "canceled"}
    await withdrawn.wait()
    await until(lambda: facts(run, f.WorkerStopped))
    assert (await run.read()).steps[0].output == "Once upon"
    assert (await finish(dure, {"id": "a", "agent": "echo", "scope": "book"})).status == "completed"


async def test_retry_reuses_finished_work_unless_told_where_to_start(dure):
    calls, mended = [], []

    @agent
    async def work(task):
        calls.append((task.step.step, task.idempotency_key))
        if task.step.step == "b" and not mended:
            raise Fail("Not yet.")
        return task.step.step

    await dure.host(work)
    run = await start(
        dure, *({"id": name, "agent": "work", "on_failure": "abort"} for name in "abc")
    )
    assert (await run.result()).status == "failed"
    mended.append(True)
    await run.retry()
    assert (await run.result()).answer == "c"
    with pytest.raises(DureError, match="name the step"):
        await run.retry()
    await run.retry("b")
    assert (await run.result()).status == "completed"
    assert "".join(step for step, _ in calls) == "abbcbc"
    assert calls[1][1] == calls[2][1] != calls[4][1]
    assert [event.seq async for event in run.events()] == list(range(1, run.view.seq + 1))


async def test_max_parallel_of_one_gives_the_plans_order(dure):
    order = []
    await dure.host(agent(name="note", repeatable=True)(lambda task: order.append(task.input)))
    after = {"a": [], "b": ["a"], "c": [], "d": [], "e": ["b"]}
    steps = [
        {"id": name, "agent": "note", "input": name, "after": deps} for name, deps in after.items()
    ]
    await finish(dure, *steps, max_parallel=1, answer="")
    assert order == list("abcde")


async def test_a_stopping_worker_finishes_its_steps(dure):
    working, go = asyncio.Event(), asyncio.Event()

    @agent
    async def slow(task):
        working.set()
        await go.wait()
        return "finished"

    async with open_bus(dure.settings) as bus, Host(bus) as host:
        await host.add(slow)
        run = await start(dure, {"id": "a", "agent": "slow"})
        await working.wait()
        asyncio.get_running_loop().call_soon(go.set)
    assert (await run.result()).answer == "finished"


async def test_replay_rebuilds_the_derived_tables(database):
    derived = (tables.runs, tables.steps, tables.guards)

    async def dump(store):
        async with store.read() as connection:
            return [
                {
                    tuple(value for name, value in row._mapping.items() if name != "due_at")
                    for row in await connection.execute(select(table))
                }
                for table in derived
            ]

    async with Stack(database, "executor", "hub") as dure, open_store(database) as store:
        await dure.host(echo, agent(name="form")(lambda task: task.answers or Ask("Name?")))
        await finish(dure, {"id": "a", "agent": "echo", "for_each": [1, 2], "input": "{{item}}"})
        blocked = await start(dure, {"id": "a", "agent": "form", "scope": "desk"})
        await blocked.wait()
        queued = await start(dure, {"id": "a", "agent": "echo", "scope": "desk"})
        await dure.stop("executor")

        before = await dump(store)
        async with store.write() as connection:
            for table in derived:
                await connection.execute(delete(table))
        assert await rebuild(store) == 3
        assert await dump(store) == before and all(before)

        await dure.start("executor")
        await blocked.answer("Ada")
        assert (await queued.result()).status == "completed"


async def test_an_unreadable_message_is_set_aside_and_its_sender_told(dure):
    bus, heard = dure.bus, asyncio.Queue()
    async with bus.listen(
        bus.subjects.events("shop", "*"), f.Event, lambda _, m: heard.put_nowait(m)
    ):
        await bus.send(bus.subjects.submit("shop"), b"\xff{not json")
        assert "not JSON" in (await heard.get()).problem.detail
        await bus.send(
            bus.subjects.submit("shop"), b'{"id":"7","plan":{"steps":[{"id":"a","agnet":"echo"}]}}'
        )
        rejected = await heard.get()
    assert rejected.submission_id == "7" and "Did you mean 'agent'" in rejected.problem.detail
    await bus.send(bus.subjects.receipts(0, "echo"), b'[{"run": 1}]')
    assert (await finish(dure, {"id": "a", "agent": "echo"})).status == "completed"

    async with open_store(dure.settings) as store:

        async def all_set_aside():
            async with store.read() as connection:
                return len(list(await connection.execute(select(tables.dead_letters)))) == 3

        await until(all_set_aside)


async def test_a_message_that_cannot_be_applied_holds_up_nothing(dure, monkeypatch):
    take = receipts.take

    def faulty(d, sender, receipt):
        assert receipt.result is None or receipt.result.output != "poison"
        take(d, sender, receipt)

    monkeypatch.setattr(receipts, "take", faulty)
    inputs = ["poison", *map(str, range(10))]
    poisoned, *others = await asyncio.gather(
        *(start(dure, {"id": "a", "agent": "echo", "input": text}) for text in inputs)
    )
    assert [(await run.result()).answer for run in others] == inputs[1:]
    async with open_store(dure.settings) as store:

        async def letter():
            async with store.read() as connection:
                return (await connection.execute(select(tables.dead_letters))).first()

        row = await until(letter)
    monkeypatch.undo()
    await dure.bus.send(row.subject, row.payload)
    assert (await poisoned.result()).answer == "poison"


async def test_commands_get_past_an_executor_that_is_frozen(dure):
    async def never_answers(_):
        """Like a frozen replica, it stays in the queue group."""

    run = await start(dure, {"id": "a", "agent": "echo"})
    async with dure.bus.subscribed(dure.bus.subjects.commands("*"), never_answers, queue="dure"):
        await dure.bus.nats.flush()
        views = await asyncio.gather(*(run.read() for _ in range(8)))
    assert {view.id for view in views} == {run.id}
