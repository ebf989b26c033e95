import asyncio
import sqlite3
import subprocess
import tempfile

from dure.events.facts import CheckpointSaved
from dure.sdk import agent
from dure.store.migrate import newest
from tests.formats import FOLDER, form, plan, report
from tests.support.plans import facts
from tests.support.servers import Nats, Postgres, postgres_program
from tests.support.stack import Stack, fresh_settings
from tests.support.waiting import until


@agent(repeatable=True)
async def slow(task):
    """Saves its place, and never ends."""
    await task.save("half way")
    await asyncio.Event().wait()


async def fill(settings):
    async with Stack(settings, "executor", "hub", "gateway") as stack:
        await stack.host(report, form, slow)
        client = stack.client
        await client.remember("Likes tea")
        await (await client.submit(id="finished", plan=plan("report", input="two"))).result()
        await (await client.submit(id="blocked", plan=plan("form", scope="desk"))).wait()
        running = await client.submit(id="running", plan=plan("slow"))
        await until(lambda: facts(running, CheckpointSaved))
        await stack.stop("executor")


def dump(nats, kind, database_url):
    with tempfile.TemporaryDirectory() as folder:
        namespace = f"{kind}-{newest()}"
        asyncio.run(
            fill(
                fresh_settings(
                    nats.url, folder, namespace=namespace, database_url=database_url, drain_s=0.1
                )
            )
        )
        if not database_url:
            return "\n".join(sqlite3.connect(f"{folder}/{namespace}.db").iterdump())
    command = [postgres_program("pg_dump"), "--inserts", "--no-owner", database_url]
    lines = subprocess.check_output(command, text=True).splitlines()
    return "\n".join(line for line in lines if line and not line.startswith(("--", "\\")))


with Nats() as bus, Postgres() as postgres:
    for name, url in (("sqlite", None), ("postgres", postgres.create_database())):
        text = dump(bus, name, url)
        with (FOLDER / f"{name}-{newest()}.sql").open("x") as file:
            print(text, file=file)
