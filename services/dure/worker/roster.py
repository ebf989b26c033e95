"""Keeps the agents that a host runs equal to those that are wanted."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from importlib import import_module

from dure.bus.lifecycle import end_tasks
from dure.events.cards import RESERVED_NAMES
from dure.events.errors import DureError, Invalid
from dure.hosting import Host
from dure.sdk import Agent
from dure.settings import Settings
from dure.worker.sources import Entry

log = logging.getLogger(__name__)


@dataclass
class _Kept:
    entry: Entry
    task: asyncio.Task[None] = field(init=False)
    tried: asyncio.Event = field(default_factory=asyncio.Event)
    problem: str | None = None


class Roster:
    def __init__(self, host: Host, settings: Settings) -> None:
        self._host, self._settings = host, settings
        self._kept: dict[str, _Kept] = {}
        self._hosted: set[str] = set()
        self._wanted: dict[str, Mapping[str, Entry]] = {"added": {}, "files": {}}
        self._lock = asyncio.Lock()

    async def aclose(self) -> None:
        """Leaves the agents with the host, which drains them."""
        await end_tasks(*(kept.task for kept in self._kept.values()))

    async def want(self, source: str, entries: Mapping[str, Entry]) -> list[str]:
        """Returns why new entries could not be hosted. A worker's own files win a shared name."""
        async with self._lock:
            self._wanted[source] = entries
            wanted = {**self._wanted["added"], **self._wanted["files"]}
            stale = [name for name, kept in self._kept.items() if kept.entry != wanted.get(name)]
            await end_tasks(*(self._kept.pop(name).task for name in stale))
            for name in self._hosted - wanted.keys():
                self._hosted.remove(name)
                await self._host.remove(name)
                log.info("Stopped hosting the agent %s", name)
            new = [_Kept(entry) for name, entry in wanted.items() if name not in self._kept]
            for kept in new:
                self._kept[kept.entry.name] = kept
                kept.task = asyncio.create_task(self._keep(kept))
            for kept in new:
                await kept.tried.wait()
            return [kept.problem for kept in new if kept.problem]

    async def _keep(self, kept: _Kept) -> None:
        entry = kept.entry
        try:
            if entry.name in RESERVED_NAMES:
                raise Invalid(f"The name {entry.name!r} is Dure's own. Choose another.")
            async with self._hosting(entry):
                self._hosted.add(entry.name)
                log.info("Hosting the agent %s from %s", entry.name, entry.origin)
                kept.tried.set()
                await asyncio.Future()
        except DureError as error:
            kept.problem = f"{entry.origin}: {error}"
        except Exception as error:
            log.exception("The agent %s cannot be hosted", entry.name)
            kept.problem = f"{entry.origin}: {type(error).__name__}: {error}"
        finally:
            kept.tried.set()

    @asynccontextmanager
    async def _hosting(self, entry: Entry) -> AsyncIterator[None]:
        what = entry.agent
        if isinstance(what, Agent):
            await self._host.add(what)
            yield
        elif what.a2a:
            presence = await asyncio.to_thread(import_module, "dure.worker.a2a.presence")
            async with presence.host_remote(what, what.a2a, self._host):
                yield
        else:
            kind = await asyncio.to_thread(import_module, f"dure.worker.{what.kind}.agent")
            opened: AbstractAsyncContextManager[Agent] = kind.open_agent(
                what.card(), getattr(what, what.kind), self._settings, entry.folder
            )
            async with opened as agent:
                await self._host.add(agent)
                yield
