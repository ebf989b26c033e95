"""Retention, backlog figures and lost spans. Any number of executors may see to them at once."""

import asyncio
import logging
import time
from typing import Final

import msgspec

from dure.bus import Bus
from dure.bus.lifecycle import background
from dure.settings import ConfigError
from dure.store import backlog, deployment
from dure.store.db import Store
from dure.store.retention import Pruned, prune
from dure.store.retracing import keep_traces_whole

EVERY_S: Final = 300.0

log = logging.getLogger(__name__)


async def keep_up(store: Store, bus: Bus) -> None:
    """Runs until it is cancelled, or raises if another deployment has taken the bus."""
    with backlog.reporting(store, bus):
        async with background(keep_traces_whole(store)):
            await _tidy(store, bus)


async def _tidy(store: Store, bus: Bus) -> None:
    """Applies retention, and marks a bus again that has lost its storage."""
    settings = bus.settings
    periods = [keep_s for keep_s in (settings.keep_runs_s, settings.keep_files_s) if keep_s]
    every_s = min([EVERY_S, *(max(keep_s / 2, 1.0) for keep_s in periods)])
    while True:
        try:
            if periods and (pruned := await prune(store, settings, time.time())) != Pruned():
                log.info("Pruned what was past retention", extra=msgspec.structs.asdict(pruned))
            await deployment.pair(store, bus)
        except ConfigError:
            raise
        except Exception as error:
            log.warning("Upkeep failed, and is tried again in %g s: %r", every_s, error)
        await asyncio.sleep(every_s)
