import asyncio
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace
from sqlalchemy import text, update

from dure.bus import open_bus
from dure.settings import ConfigError
from dure.store import migrate
from dure.store.db import Store, create_engine, open_store
from dure.store.deployment import bus_id, pair, stored_id
from dure.store.migrations.runner import run_to_newest
from tests.support.processes import environment
from tests.support.servers import Nats

NEXT_REVISION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", {newest!r}

def upgrade():
    op.create_table("added", sa.Column("n", sa.Integer))
    op.execute("INSERT INTO added VALUES (1)")
    op.execute({last!r})
"""


@asynccontextmanager
async def untouched(settings):
    store = Store(create_engine(settings))
    try:
        yield store
    finally:
        await store.engine.dispose()


async def start(settings):
    async with open_store(settings) as store:
        return await migrate.stored_revision(store)


def release_a_revision(tmp_path, monkeypatch, last="SELECT 1"):
    scripts = shutil.copytree(migrate.SCRIPTS, tmp_path / "migrations")
    source = NEXT_REVISION.format(newest=migrate.newest(), last=last)
    (scripts / "versions" / "9000_next.py").write_text(source)
    monkeypatch.setattr(migrate, "SCRIPTS", scripts)


async def test_the_revisions_add_up_to_the_tables_in_the_code(database):
    def differences(connection):
        run_to_newest(connection)
        context = MigrationContext.configure(connection, opts={"version_table": "dure_version"})
        return compare_metadata(context, migrate.all_tables())

    migrate.all_tables()
    async with untouched(database) as store:
        async with store.write() as connection:
            if store.postgres:  # As `upgrade` does: Alembic may pause between statements.
                await connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            assert await connection.run_sync(differences) == []
        await migrate.check(store)


async def test_many_replicas_create_and_then_migrate_at_once(database, tmp_path, monkeypatch):
    assert await asyncio.gather(*(start(database) for _ in range(6))) == [migrate.newest()] * 6
    release_a_revision(tmp_path, monkeypatch)
    assert await asyncio.gather(*(start(database) for _ in range(6))) == ["9000"] * 6
    async with open_store(database) as store, store.read() as connection:
        assert await connection.scalar(text("SELECT count(*) FROM added")) == 1


async def test_a_migration_that_fails_leaves_nothing_behind(database, tmp_path, monkeypatch):
    before = await start(database)
    release_a_revision(tmp_path, monkeypatch, last="SELECT * FROM missing")
    for _ in range(2):
        with pytest.raises(Exception, match="missing"):
            await start(database)
    async with untouched(database) as store:
        assert await migrate.stored_revision(store) == before


@pytest.mark.parametrize("provision", [True, False])
async def test_a_newer_store_is_refused(database, provision):
    async with open_store(database) as store, store.write() as connection:
        await connection.execute(update(migrate.version).values(version_num="9999"))
    with pytest.raises(ConfigError, match="Upgrade Dure"):
        await start(replace(database, provision=provision))


async def test_a_service_without_rights_names_the_command_to_run(database):
    with pytest.raises(ConfigError, match="dure migrate"):
        await start(replace(database, provision=False))
    await start(database)
    assert await start(replace(database, provision=False)) == migrate.newest()


async def test_another_applications_table_is_not_taken_over(database):
    async with untouched(database) as store, store.write() as connection:
        await connection.execute(text("CREATE TABLE files (path TEXT)"))
    with pytest.raises(ConfigError, match="'files' that Dure did not create"):
        await start(database)


def test_starting_does_not_import_alembic(settings):
    script = """
import asyncio, sys
from dure.settings import load_settings
from dure.store.db import open_store
async def main():
    for _ in range(2):
        async with open_store(load_settings()):
            pass
asyncio.run(main())
print("alembic" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment(settings))
    assert printed.split() == [b"False"]


async def paired(settings):
    async with open_store(settings) as store, open_bus(settings) as bus:
        await pair(store, bus)
        assert await bus_id(bus) == await stored_id(store, settings.namespace)
        return await bus_id(bus)


async def test_of_two_databases_only_one_gets_a_bus(settings, postgres_settings):
    starts = map(paired, [settings, postgres_settings] * 2)
    outcomes = await asyncio.gather(*starts, return_exceptions=True)
    refused = [outcome for outcome in outcomes if isinstance(outcome, ConfigError)]
    assert len(refused) == 2
    assert "belongs to another database" in str(refused[0])
    assert len(set(outcomes) - set(refused)) == 1


async def test_two_namespaces_cannot_share_a_database(postgres_settings):
    await paired(postgres_settings)
    with pytest.raises(ConfigError, match="a database of its own"):
        await paired(replace(postgres_settings, namespace="staging"))


async def test_a_wiped_bus_is_the_same_deployment(settings):
    with Nats() as server:
        own = replace(settings, nats_url=server.url)
        before = await paired(own)
        server.wipe()
        assert await paired(own) == before
