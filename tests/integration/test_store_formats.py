"""Today's code opens each store format that was ever released, and finishes its runs."""

import sqlite3
from contextlib import closing

import asyncpg
import pytest
from msgspec.structs import replace

from dure.events.commands import run_id_for
from dure.sdk import agent
from dure.store.migrate import newest
from tests.formats import FOLDER, form, report
from tests.support.stack import Stack


@agent(repeatable=True)
async def slow(task):
    return f"from {task.checkpoint}"


def test_the_current_format_has_its_dumps():
    assert {path.name for path in FOLDER.glob(f"*-{newest()}.sql")} == {
        f"{kind}-{newest()}.sql" for kind in ("sqlite", "postgres")
    }, "Run `python -m tests.formats`."


@pytest.mark.parametrize("dump", sorted(FOLDER.glob("*.sql")), ids=lambda path: path.stem)
async def test_a_stored_format_opens_whole(dump, settings, postgres):
    settings = replace(settings, namespace=dump.stem, lease_s=1.0)
    if dump.stem.startswith("sqlite"):
        with closing(sqlite3.connect(settings.data_dir / f"{dump.stem}.db")) as connection:
            connection.executescript(dump.read_text())
    else:
        settings = replace(settings, database_url=postgres.create_database())
        connection = await asyncpg.connect(settings.database_url)
        await connection.execute(dump.read_text())
        await connection.close()

    async with Stack(settings, "executor", "hub", "gateway") as stack:
        await stack.host(report, form, slow)
        client = stack.client
        finished, blocked, running = [
            await client.run(run_id_for("operator", name))
            for name in ("finished", "blocked", "running")
        ]
        assert [step.output for step in finished.view.steps] == ["one \x00 😀", "two"]
        assert [chunk async for chunk in client.download(finished.view.files[0])] == [
            "보고서".encode()
        ]
        assert await client.recall() == ["Likes tea"]
        await blocked.answer("savings")
        assert (await blocked.result()).answer == "asked savings"
        assert (await running.result()).answer == "from half way"
        assert running.view.steps[0].attempt == 1
