"""Hosts agents in one process: announces them, takes their work, and drains on the way out."""

import asyncio
import logging
import os
import secrets
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Final, Self

from nats.aio.msg import Msg

from dure.bus import Bus
from dure.bus.lifecycle import background, end_tasks
from dure.bus.pulling import Puller, redelivered
from dure.bus.streams import WORK_ACK_S, consumer
from dure.events.base import decode
from dure.events.cards import RESERVED_NAMES
from dure.events.errors import DureError, Unavailable
from dure.events.hub import ANNOUNCE_EVERY_S, Announce
from dure.events.work import ANY_QUEUE, StepRequest, Verdict
from dure.hosting.attempt import Attempt
from dure.hosting.lifeline import Lifeline
from dure.hosting.outbox import Outbox
from dure.hosting.post import Post
from dure.sdk.agents import Agent

log = logging.getLogger(__name__)

_PULL_S: Final = 4.0


@dataclass
class _Hosted:
    post: Post
    pullers: list[Puller] = field(default_factory=list)
    loops: list[asyncio.Task[None]] = field(default_factory=list)
    running: set[asyncio.Task[None]] = field(default_factory=set)
    listening: AsyncExitStack = field(default_factory=AsyncExitStack)


class Host:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._outbox = Outbox(bus)
        self._hosted: dict[str, _Hosted] = {}
        self._draining: dict[asyncio.Task[None], _Hosted] = {}
        self._exit = AsyncExitStack()

    async def __aenter__(self) -> Self:
        lifeline = Lifeline(self._bus.settings, self._attempts)
        loops = (self._outbox.run(), self._outbox.acknowledger.run(), lifeline.run())
        await self._exit.enter_async_context(background(*loops))
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        async with self._exit:
            patience_s = 0.0 if kind else self._bus.settings.drain_s
            await asyncio.gather(*(self._retire(name, patience_s) for name in list(self._hosted)))
            await asyncio.gather(*self._draining)
            with suppress(Unavailable):
                await self._outbox.flush()
                await self._outbox.acknowledger.flush()

    def _attempts(self) -> list[Attempt]:
        everyone = [*self._hosted.copy().values(), *self._draining.copy().values()]
        return [attempt for hosted in everyone for attempt in hosted.post.attempts.copy().values()]

    async def add(self, agent: Agent, *, online: bool = True) -> None:
        """Returns once the hub has the card, and raises if it refuses it.

        It replaces an agent of the same name, whose running steps go on to their end.
        """
        bus = self._bus
        post = Post(agent, bus, self._outbox, f"{os.getpid()}-{secrets.token_hex(6)}")
        post.online = online
        hosted = _Hosted(post)
        while not await self._announce(post):
            await asyncio.sleep(0.05)
        if agent.card.name in self._hosted:
            await self.remove(agent.card.name)
        self._hosted[agent.card.name] = hosted

        def hear(_: str, verdict: Verdict) -> None:
            if attempt := post.attempts.get(verdict.token):
                attempt.hear(verdict)

        verdicts = bus.subjects.verdicts(post.token, post.worker)
        await hosted.listening.enter_async_context(bus.listen(verdicts, Verdict, hear))
        hosted.pullers += [self._puller(hosted, queue) for queue in (ANY_QUEUE, post.profile.queue)]
        hosted.loops += [asyncio.create_task(puller.run()) for puller in hosted.pullers]
        hosted.loops.append(asyncio.create_task(self._keep_announcing(post)))

    async def remove(self, name: str) -> None:
        """Takes no more work for the agent. Its running steps go on to their end."""
        await self._retire(name, None)

    async def set_online(self, name: str, online: bool) -> None:
        """An agent that is offline stays in the catalogue, and its work waits."""
        hosted = self._hosted[name]
        if hosted.post.online != online:
            hosted.post.online = online
            await self._announce(hosted.post)
            for puller in hosted.pullers:
                puller.poke()

    def _puller(self, hosted: _Hosted, queue: str) -> Puller:
        post, slots = hosted.post, self._bus.settings.worker_slots
        subject = self._bus.subjects.work(post.token, queue, "*")
        return Puller(
            self._bus,
            "work",
            consumer(f"{post.token}_{queue}", subject, WORK_ACK_S),
            lambda message: self._take(hosted, message),
            lambda: slots - len(post.attempts) if post.online else 0,
            _PULL_S,
        )

    def _take(self, hosted: _Hosted, message: Msg) -> None:
        try:
            request: StepRequest = decode(message.data, StepRequest)
        except (ValueError, RecursionError) as error:
            log.error("Dropped an unreadable request on %s: %s", message.subject, error)
            self._outbox.acknowledge(message.reply)
            return
        attempt = Attempt(hosted.post, request, message.reply, redelivered(message))
        hosted.post.attempts[attempt.token] = attempt
        attempt.runner = hosted.post.loop.create_task(self._run(hosted, attempt))
        hosted.running.add(attempt.runner)

    async def _run(self, hosted: _Hosted, attempt: Attempt) -> None:
        try:
            await attempt.run()
        finally:
            del hosted.post.attempts[attempt.token]
            hosted.running.discard(attempt.runner)
            for puller in hosted.pullers:
                puller.poke()

    async def _announce(self, post: Post, timeout_s: float = ANNOUNCE_EVERY_S) -> bool:
        """Whether the hub answered."""
        if post.agent.card.name in RESERVED_NAMES:
            return True
        announce = Announce(post.agent.card, post.worker, post.profile, post.online)
        try:
            await self._bus.call(self._bus.subjects.announce(post.token), announce, None, timeout_s)
        except Unavailable:
            return False
        return True

    async def _keep_announcing(self, post: Post) -> None:
        while post.agent.card.name not in RESERVED_NAMES:
            await asyncio.sleep(ANNOUNCE_EVERY_S)
            try:
                await self._announce(post)
            except DureError as error:
                log.error("The hub refuses the agent %s: %s", post.agent.card.name, error)

    async def _retire(self, name: str, patience_s: float | None) -> None:
        hosted = self._hosted.pop(name)
        await end_tasks(*hosted.loops)
        task = asyncio.create_task(self._drain(hosted, patience_s))
        self._draining[task] = hosted
        task.add_done_callback(self._draining.pop)
        hosted.post.online = False
        with suppress(DureError):
            await self._announce(hosted.post, timeout_s=0.2)

    async def _drain(self, hosted: _Hosted, patience_s: float | None) -> None:
        if hosted.running:
            await asyncio.wait(hosted.running, timeout=patience_s)
        for attempt in list(hosted.post.attempts.values()):
            attempt.stop()
        if hosted.running:
            await asyncio.wait(hosted.running, timeout=5)
        await end_tasks(*hosted.running)
        await hosted.listening.aclose()
        hosted.post.threads.shutdown(wait=False, cancel_futures=True)
