"""Services on parts that an operator manages: outages, and a database user without rights."""

import asyncio

from msgspec.structs import replace

from dure.sdk import agent
from dure.store.db import open_store
from tests.support.in_process import dure
from tests.support.servers import Nats, Postgres
from tests.support.stack import Stack
from tests.support.waiting import until

PLAN = {"steps": [{"id": "a", "agent": "shout"}], "answer": "{{a.output}}"}


@agent(repeatable=True)
async def shout(task):
    """Writes a text in capitals."""
    return task.input.upper()


async def test_readiness_follows_the_bus_and_the_store(settings):
    with Nats() as nats, Postgres() as postgres:
        own = replace(settings, nats_url=nats.url, database_url=postgres.create_database())
        async with Stack(own, "gateway", "executor") as stack:

            async def says(problems):
                async def so():
                    return (await stack.http.get("/readyz")).json().get("problems") == problems

                await until(so)

            for part, server in (("bus", nats), ("store", postgres)):
                server.kill()
                await says([f"the {part} does not answer"])
                for path in ("/healthz", "/metrics"):
                    assert (await stack.http.get(path)).status_code == 200
                await asyncio.to_thread(server.start)
                await says(None)


async def test_services_run_as_a_database_user_who_cannot_change_tables(postgres_settings):
    owner, role = postgres_settings, postgres_settings.namespace
    url = owner.database_url.replace("dure@", f"{role}@")
    limited = replace(owner, database_url=url, provision=False)
    for command in ("provision", "migrate"):
        assert (await dure(owner, command)).returncode == 0
    async with open_store(owner) as store, store.write() as connection:
        await connection.exec_driver_sql(f"CREATE ROLE {role} LOGIN")
    assert "Check the rights of its user" in (await dure(limited, "migrate")).stderr
    async with open_store(owner) as store, store.write() as connection:
        await connection.exec_driver_sql(
            f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}"
        )
    async with Stack(limited, "executor", "hub", "gateway") as stack:
        await stack.host(shout)
        assert (await (await stack.client.submit("hi", plan=PLAN)).result()).answer == "HI"
