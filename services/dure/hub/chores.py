"""Runs the hub's background work, which outlives a store, an endpoint or a model that is down."""

import asyncio
import logging
from typing import Final, Protocol

log = logging.getLogger(__name__)

PAUSE_MIN_S: Final = 0.5
PAUSE_MAX_S: Final = 30.0


class Chore(Protocol):
    async def rest(self) -> None:
        """Returns when there may be work."""

    async def work(self) -> None:
        """One short round."""


async def repeat(chore: Chore) -> None:
    pause_s = PAUSE_MIN_S
    while True:
        await chore.rest()
        round_ = asyncio.create_task(chore.work())
        try:
            await asyncio.shield(round_)
            pause_s = PAUSE_MIN_S
        except asyncio.CancelledError:
            # Cancelling a query can leak its connection, so only a second cancellation does.
            await asyncio.gather(round_, return_exceptions=True)
            raise
        except Exception as error:
            log.warning("The hub's %s failed and tries again: %r", type(chore).__name__, error)
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, PAUSE_MAX_S)
