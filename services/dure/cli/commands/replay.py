"""`dure replay`."""

import asyncio

from dure.cli.operating import current_store
from dure.cli.options import Json
from dure.cli.output import print_json, say
from dure.settings import load_settings
from dure.store.replay import rebuild


def replay(*, json: Json = False) -> None:
    """Rebuild the tables that derive from the journal. Services may keep running."""
    runs = asyncio.run(_replay())
    if json:
        print_json({"runs": runs})
    else:
        say(f"Rebuilt {runs:,} runs from the journal.")


async def _replay() -> int:
    async with current_store(load_settings()) as store:
        return await rebuild(store)
