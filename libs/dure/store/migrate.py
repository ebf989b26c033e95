"""Creates the tables."""

import pkgutil
from importlib import import_module

import dure.store
from dure.store.db import Store, metadata


async def upgrade(store: Store) -> None:
    for module in pkgutil.iter_modules(dure.store.__path__):
        import_module(f"dure.store.{module.name}")
    async with store.write() as connection:
        if store.postgres:
            await connection.exec_driver_sql("SELECT pg_advisory_xact_lock(1)")
        await connection.run_sync(metadata.create_all)


async def check(store: Store) -> None:
    await upgrade(store)
