"""`dure migrate`."""

import asyncio

from dure.cli.operating import store_as_it_is
from dure.cli.options import Json
from dure.cli.output import print_json, say
from dure.settings import load_settings
from dure.store.deployment import own_id, stored_id
from dure.store.migrate import newest, stored_revision, upgrade


def migrate(*, json: Json = False) -> None:
    """Create the store's tables or bring them up to date. It is safe to run at any time."""
    before = asyncio.run(_migrate())
    if json:
        print_json({"before": before, "revision": newest()})
    elif before == newest():
        say(f"The store is up to date, at revision {before}.")
    else:
        say(f"Brought the store from {before or 'empty'} to revision {newest()}.")


async def _migrate() -> str | None:
    settings = load_settings()
    async with store_as_it_is(settings) as store:
        if before := await stored_revision(store):
            await stored_id(store, settings.namespace)
        await upgrade(store)
        await own_id(store, settings.namespace)
        return before
