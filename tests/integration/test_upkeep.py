"""Retention, erasure, backups and the backlog's metrics, on runs that really ran."""

import asyncio
import json
import shutil
import subprocess
import time

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select

from dure.events.errors import NotFound
from dure.sdk import Ask, Field, Output, agent
from dure.store.backlog import by_agent
from dure.store.db import open_store
from dure.store.erasure import Person
from dure.store.files import files
from dure.store.migrate import all_tables
from dure.store.retention import SETTLED, Pruned, count_rows, prune
from dure.store.tables import dead_letters, runs
from dure.telemetry import metrics
from tests.support.in_process import dure
from tests.support.servers import Nats, postgres_program
from tests.support.stack import Stack
from tests.support.waiting import until

DAY_S = 86_400
SERVICES = ("executor", "hub", "gateway")


@agent(repeatable=True)
async def copy(task):
    """Returns its input, and a file that holds it."""
    return Output(task.input, files=[await task.upload(task.input.encode(), "copy.txt")])


@agent(repeatable=True)
async def ask(task):
    """Asks for a city."""
    return task.answers.get("city") or Ask("Where?", [Field("city")])


def plan(*agents):
    steps = [{"id": f"s{n}", "agent": name} for n, name in enumerate(agents)]
    return {"steps": steps, "answer": f"{{{{s{len(steps) - 1}.output}}}}"}


async def rested(client, text, *agents, **fields):
    run = await client.submit(text, plan=plan(*agents), **fields)
    await run.wait()
    return run


async def settled(store, count):
    async def reached():
        return await count_rows(store, runs, SETTLED) == count

    await until(reached)


async def everything_in(store):
    async with store.read() as connection:
        tables = all_tables().tables.values()
        return repr([(await connection.execute(select(table))).all() for table in tables])


async def file_names(store):
    async with store.read() as connection:
        return sorted(await connection.scalars(select(files.c.name)))


async def command(settings, *arguments):
    done = await dure(settings, *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


async def test_retention_spares_blocked_runs_and_the_files_they_use(database):
    async with Stack(database, *SERVICES) as stack, open_store(database) as store:
        await stack.host(copy, ask)
        client = stack.client
        shared, own, _ = [await client.upload(b"x", name) for name in ("shared", "own", "unused")]
        ended = await rested(client, "old text", "ask", "copy", files=[shared, own])
        await ended.answer(values={"city": "Oldtown"})
        await ended.result()
        blocked = await rested(client, "new", "ask", files=[shared])
        await client.upload(b"x", "perhaps a step's")
        await client.remember("Likes tea")
        await settled(store, 1)

        later, keeping = time.time() + 2 * DAY_S, replace(database, keep_runs_s=DAY_S)
        assert await prune(store, database, later) == Pruned()
        assert await prune(store, keeping, time.time()) == Pruned()
        expected = Pruned(runs=1, files=3, parameters=1)

        async def counted():
            return await prune(store, keeping, later, dry_run=True) == expected

        await until(counted)
        assert await prune(store, replace(database, keep_files_s=1), later) == Pruned(files=2)
        assert await file_names(store) == ["copy.txt", "perhaps a step's", "shared"]
        assert await prune(store, keeping, later) == replace(expected, files=1)

        left = await everything_in(store)
        assert not any(gone in left for gone in (ended.id, "old text", "Oldtown"))
        assert await file_names(store) == ["perhaps a step's", "shared"]
        assert await client.recall() == ["Likes tea"]
        with pytest.raises(NotFound):
            await ended.read()
        await blocked.answer(values={"city": "Seoul"})
        assert (await blocked.result()).answer == "Seoul"


async def test_an_executor_prunes_by_itself_and_the_id_is_free_again(settings):
    keeping = replace(settings, keep_runs_s=0.5)
    async with Stack(keeping, *SERVICES) as stack, open_store(settings) as store:
        await stack.host(copy)
        first = await rested(stack.client, "first", "copy", id="order-1")

        async def gone():
            return first.id not in await everything_in(store)

        await until(gone)
        again = await stack.client.submit("second", plan=plan("copy"), id="order-1")
        assert (await again.result()).answer == "second"


async def test_the_prune_command_counts_before_it_deletes(settings):
    async with Stack(settings, *SERVICES) as stack, open_store(settings) as store:
        await stack.host(copy)
        await rested(stack.client, "text", "copy")
        await settled(store, 1)
    assert "Retention is off" in (await dure(settings, "prune")).stderr
    assert (await command(settings, "prune", "--keep-runs-s", 0.001, "--dry-run"))["runs"] == 1
    done = await dure(settings, "prune", DURE_KEEP_RUNS_S=0.001)
    assert done.stdout == "Deleted 1 run, 1 file, 0 parameters, 0 dead letters.\n"


async def leave_traces(stack, principal, user, word):
    client = stack.client.acting_as(principal)
    file = await client.upload(word.encode(), f"{word}.txt", user=user)
    await client.remember(f"Likes {word}", user)
    run = await rested(client, word, "ask", "copy", user=user, files=[file], conversation_id="c")
    await run.answer(values={"city": f"{word} city"})
    await run.result()
    await rested(client, word, "ask", user=user)
    unreadable = json.dumps({"user": user, "text": word})[:-1]
    await stack.bus.jetstream.publish(stack.bus.subjects.submit(principal), unreadable.encode())
    return client


async def results_on(bus):
    stream = bus.subjects.stream("results")
    count = (await bus.jetstream.stream_info(stream)).state.messages
    reader = await bus.jetstream.subscribe(bus.subjects.results("*"), ordered_consumer=True)
    return repr([(await reader.next_msg(30)).data for _ in range(count)])


async def test_erasing_a_user_leaves_nothing_of_them_and_all_of_the_others(database):
    async with Stack(database, *SERVICES) as stack, open_store(database) as store:
        await stack.host(copy, ask)
        shop = await leave_traces(stack, "shop", "민지", "marzipan")
        await leave_traces(stack, "shop", "other", "liquorice")
        await leave_traces(stack, "bank", "민지", "nougat")

        async def all_recorded():
            counts = await Person(store, "shop", "민지").tally(stack.bus.subjects)
            letters = await count_rows(store, dead_letters, dead_letters.c.at > 0)
            return letters == 3 and counts["examples"]

        await until(all_recorded)
        assert "bank, shop" in (await dure(database, "erase", "--user", "민지")).stderr
        erase = ["erase", "--user", "민지", "--principal", "shop"]
        assert (await command(database, *erase, "--dry-run"))["runs"] == 2
        assert "marzipan" in await results_on(stack.bus)
        erased = await command(database, *erase)
        assert erased.items() >= {"runs": 2, "files": 2, "notes": 2, "dead_letters": 1}.items()

        for kept in (await everything_in(store), await results_on(stack.bus)):
            assert "marzipan" not in kept
            assert "liquorice" in kept
            assert "nougat" in kept
        assert await shop.recall("민지") == []
        assert await count_rows(store, dead_letters, dead_letters.c.at > 0) == 2


async def copy_of_the_store(settings, postgres, folder):
    """Backs up and restores with the commands in the manual. Returns the copy's settings."""
    if not settings.database_url:
        await command(settings, "backup", folder / "backup.db")
        (folder / "restored").mkdir()
        shutil.copy(folder / "backup.db", folder / "restored" / f"{settings.namespace}.db")
        return replace(settings, data=str(folder / "restored"))
    dump, empty = folder / "dure.dump", postgres.create_database()
    for program, *arguments in (
        ["pg_dump", "--format=custom", "--file", dump, settings.database_url],
        ["pg_restore", "--no-owner", "--dbname", empty, dump],
    ):
        await asyncio.to_thread(subprocess.run, [postgres_program(program), *arguments], check=True)
    return replace(settings, database_url=empty)


async def test_a_backup_taken_while_running_goes_on_with_an_empty_bus(database, postgres, tmp_path):
    started, holding = asyncio.Event(), True

    @agent(repeatable=True)
    async def slow(task):
        """Works until the backup is taken."""
        started.set()
        return await asyncio.Future() if holding else "finished"

    database = replace(database, drain_s=0.01, lease_s=1.0)
    async with Stack(database, *SERVICES) as stack:
        await stack.host(copy, ask, slow)
        key = (await stack.http.post("/v1/keys", json={"principal": "shop"})).json()["token"]
        ended = await rested(stack.client, "kept", "copy")
        blocked = await rested(stack.client, "text", "ask")
        working = await stack.client.submit(plan=plan("slow"))
        await started.wait()
        restored = await copy_of_the_store(database, postgres, tmp_path)

    holding = False
    with Nats() as empty:
        async with Stack(replace(restored, nats_url=empty.url), *SERVICES) as stack:
            await stack.host(ask, slow)
            client = stack.client
            [file] = (await client.run(ended.id)).view.steps[0].files
            assert [part async for part in client.download(file)] == [b"kept"]
            assert (await (await client.run(working.id)).result()).answer == "finished"
            blocked = await client.run(blocked.id)
            await blocked.answer(values={"city": "Busan"})
            assert (await blocked.result()).answer == "Busan"
            as_shop = {"Authorization": f"Bearer {key}"}
            assert (await stack.http.get("/v1/runs", headers=as_shop)).status_code == 200


async def scrape():
    families = text_string_to_metric_families((await metrics.render()).decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


async def test_metrics_show_what_waits_for_each_service_and_agent(database):
    async with Stack(database, *SERVICES) as stack, open_store(database) as store:
        host = await stack.host(copy, ask)
        await host.remove("copy")
        waiting = [await stack.client.submit(f"n{n}", plan=plan("copy")) for n in range(3)]
        await stack.client.submit("Please plan something that no planner is here to plan")
        await stack.stop("executor")
        await stack.bus.jetstream.publish(stack.bus.subjects.submit(), b'{"text": "hello"}')

        seen = await scrape()
        assert seen["dure_agent_backlog", "copy"] == seen["dure_service_backlog", "worker"] == 3
        assert seen["dure_agent_backlog", "ask"] == 0
        assert seen["dure_service_backlog", "classifier"] == 1
        assert seen["dure_service_backlog", "executor"] >= 1
        assert seen["dure_agent_oldest_wait_seconds", "copy"] > 0
        assert seen["dure_service_oldest_wait_seconds", "executor"] > 0

        await stack.start("executor")
        await stack.host(copy)
        await asyncio.gather(*(run.result() for run in waiting))
        assert "copy" not in await by_agent(store)


async def test_two_namespaces_on_one_bus_never_see_each_other(settings):
    other = replace(settings, namespace=f"{settings.namespace}-work")
    async with Stack(settings, *SERVICES) as one, Stack(other, "executor", "hub") as two:
        await one.host(copy)
        await two.host(ask)
        heard = await two.bus.nats.subscribe(f"{other.namespace}.events.>")
        run = await rested(one.client, "text", "copy", id="same")
        assert [record.card.name for record in await two.client.agents()] == ["ask"]
        with pytest.raises(NotFound):
            await two.client.run(run.id)
        assert heard.pending_msgs == 0
        assert (await rested(two.client, "text", "ask", id="same")).view.status == "blocked"


async def test_replay_needs_a_store_that_exists(settings):
    missing = await dure(settings, "replay")
    assert missing.returncode == 1
    assert "There is no store" in missing.stderr
    assert (await dure(settings, "migrate")).returncode == 0
    assert "Rebuilt 0 runs" in (await dure(settings, "replay")).stdout
