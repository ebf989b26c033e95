"""What `dure replay` does about kept parameters, scopes' revisions and remembered facts."""

import pytest
from sqlalchemy import delete

from dure.sdk import Ask, Field, Output, agent
from dure.store import notes, tables
from dure.store.db import open_store
from dure.store.replay import rebuild
from tests.support.plans import finish, start
from tests.support.stack import Stack


@agent(repeatable=True)
async def commit(task):
    task.remember("Lives in Oslo")
    return Output("ok", revision=task.input)


@agent(repeatable=True)
async def form(task):
    """Asks again for a value that it does not like."""
    if task.answers.get("city") in (None, "Atlantis"):
        return Ask("Which city?", [Field("city")])
    return task.answers["city"]


@pytest.fixture
async def dure(database):
    async with Stack(database, "executor", "hub") as stack:
        await stack.host(commit, form)
        for revision in ("r1", "r2", "r3"):
            await finish(stack, {"id": "a", "agent": "commit", "scope": "repo", "input": revision})
        yield stack


async def test_lost_parameters_and_revisions_come_back_at_their_newest(dure):
    ask, fields = {"id": "a", "agent": "form"}, {"conversation_id": "c", "user": "ann"}
    run = await start(dure, ask, fields=fields)
    for city in ("Atlantis", "Oslo"):
        await run.wait()
        await run.answer(values={"city": city})
    await run.result()
    async with open_store(dure.settings) as store:
        async with store.write() as connection:
            for table in (tables.notes, tables.scopes):
                await connection.execute(delete(table))
        await rebuild(store)
        assert await notes.revision(store, "operator", "repo") == "r3"
    assert (await (await start(dure, ask, fields=fields)).wait()).answer == "Oslo"


async def test_what_a_caller_has_since_changed_is_not_undone(dure):
    await dure.client.advance("repo", "r4")
    await dure.client.forget("Lives in Oslo")
    async with open_store(dure.settings) as store:
        await rebuild(store)
        assert await notes.revision(store, "operator", "repo") == "r4"
    assert not await dure.client.recall()
