"""Keeps a remote agent's card fresh, and says whether it is online."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final

from dure.bus.lifecycle import background, wait_until
from dure.events.errors import DureError
from dure.hosting import Host
from dure.sdk import Agent
from dure.worker.a2a.access import Access
from dure.worker.a2a.agent import Remote
from dure.worker.a2a.cards import parse_card
from dure.worker.a2a.spec import A2ASpec
from dure.worker.definition import Definition

log = logging.getLogger(__name__)

_FIRST_PROBE_S: Final = 2.0
"""How long a worker's start waits to learn whether the agent is there."""
_OFFLINE_PROBE_S: Final = 3.0


@asynccontextmanager
async def host_remote(definition: Definition, spec: A2ASpec, host: Host) -> AsyncIterator[None]:
    presence = _Presence(definition, spec, host)
    async with background(presence.watch()):
        await wait_until(presence.probed, _FIRST_PROBE_S)
        await presence.announce()
        yield


class _Presence:
    def __init__(self, definition: Definition, spec: A2ASpec, host: Host) -> None:
        self._definition, self._spec, self._host = definition, spec, host
        self._access = Access(spec)
        self._remote = Remote(spec, self._access, definition.remote, definition.repeatable)
        self._agent: Agent | None = None
        self._problem: str | None = "It has not answered yet."
        self._announcing = asyncio.Lock()
        self.probed = asyncio.Event()

    async def watch(self) -> None:
        every_s = self._spec.probe_s
        while True:
            problem = await self._probe()
            if problem != self._problem:
                state = f"offline. {problem}" if problem else "online."
                level = logging.WARNING if problem else logging.INFO
                log.log(level, "The agent %s is %s", self._definition.name, state)
            self._problem = problem
            self.probed.set()
            if self._agent:
                try:
                    await self.announce()
                except DureError as error:
                    log.error("The hub refuses the card of %s: %s", self._definition.name, error)
            if not problem and every_s is None:
                return
            pause_s = every_s or _OFFLINE_PROBE_S
            await asyncio.sleep(min(pause_s, _OFFLINE_PROBE_S) if problem else pause_s)

    async def _probe(self) -> str | None:
        spec, remote = self._spec, self._remote
        if remote.card and spec.probe_s is None:
            return None
        try:
            if spec.url:
                remote.card = parse_card(await self._access.fetch_card(spec.url), spec.endpoint)
            elif remote.card:
                await self._access.answers(remote.card.interface.url)
        except DureError as error:
            return self._access.scrub(str(error))
        return None

    async def announce(self) -> None:
        async with self._announcing:
            card, online = self._definition.card(self._remote.card), self._problem is None
            if self._agent is None or self._agent.card != card:
                agent = Agent(card, self._remote.handle, resumable=True)
                await self._host.add(agent, online=online)
                self._agent = agent
            await self._host.set_online(card.name, self._problem is None)
