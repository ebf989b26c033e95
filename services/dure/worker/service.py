"""The worker: hosts the agents in its files, and those that operators add at run time."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing, closing
from pathlib import Path
from typing import Final

from dure.bus import Bus, Lifecycle, open_bus
from dure.bus.lifecycle import background, wait_until
from dure.events.errors import DureError, Invalid
from dure.events.hub import Agents, CatalogChanged, ListAgents
from dure.events.strict import convert
from dure.hosting import Host
from dure.settings import Settings
from dure.worker.definition import Definition
from dure.worker.roster import Roster
from dure.worker.sources import Entry, Sources

log = logging.getLogger(__name__)

_SCAN_S: Final = 0.5
_RESYNC_S: Final = 30.0
"""The bus does not keep news of the catalogue, so a missed change is found this much later."""
_SETTLE_S: Final = 0.2


async def serve(settings: Settings, life: Lifecycle, agents: Sequence[Path] = ()) -> None:
    """A mistake in a file stops the start. Later, it is logged and the agents stay as they were."""
    with closing(Sources(agents)) as sources:
        entries, problems = await asyncio.to_thread(sources.load)
        _refuse(problems)
        async with (
            open_bus(settings) as bus,
            Host(bus) as host,
            aclosing(Roster(host, settings)) as roster,
        ):

            async def host_files() -> None:
                _refuse(await roster.want("files", entries))
                life.ready.set()
                if agents:
                    await _follow_files(sources, roster)

            async with background(host_files(), _follow_catalog(bus, roster)):
                await life.stopping.wait()


def _refuse(problems: Sequence[str]) -> None:
    if problems:
        raise Invalid("\n".join(dict.fromkeys(problems)), code="bad_agents")


def _report(problems: Sequence[str]) -> None:
    for problem in dict.fromkeys(problems):
        log.error("%s", problem)


async def _follow_files(sources: Sources, roster: Roster) -> None:
    while True:
        await asyncio.sleep(_SCAN_S)
        if await asyncio.to_thread(sources.changed):
            entries, problems = await asyncio.to_thread(sources.load)
            _report(problems + await roster.want("files", entries))


async def _follow_catalog(bus: Bus, roster: Roster) -> None:
    news = asyncio.Event()
    bus.on_reconnect.add(news.set)
    hub, reported = bus.subjects.hub(bus.settings.principal), set[str]()
    async with bus.listen(bus.subjects.catalog(), CatalogChanged, lambda *_: news.set()):
        while True:
            news.clear()
            try:
                added: Agents = await bus.call(hub, ListAgents(defined_only=True), Agents)
            except DureError as error:
                log.debug("Cannot list the agents that operators added: %s", error)
            else:
                entries, problems = _entries(added)
                _report([problem for problem in problems if problem not in reported])
                reported = set(problems)
                _report(await roster.want("added", entries))
            await asyncio.sleep(_SETTLE_S)
            await wait_until(news, _RESYNC_S)


def _entries(added: Agents) -> tuple[dict[str, Entry], list[str]]:
    entries, problems = {}, []
    for record in added.agents:
        name = record.card.name
        if record.definition is not None:
            try:
                definition = convert(record.definition | {"name": name}, Definition)
                entries[name] = Entry(name, definition, Path.cwd(), f"the catalogue ({name})")
            except Invalid as error:
                problems.append(f"The definition of {name!r} in the catalogue: {error}")
    return entries, problems
