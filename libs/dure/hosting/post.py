"""One agent as one worker hosts it."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import TYPE_CHECKING

from dure.bus import Bus
from dure.events.cards import Profile
from dure.events.subjects import agent_token
from dure.hosting.outbox import Outbox
from dure.sdk.agents import Agent

if TYPE_CHECKING:
    from dure.hosting.attempt import Attempt


class Post:
    def __init__(self, agent: Agent, bus: Bus, outbox: Outbox, worker: str) -> None:
        card, settings = agent.card, bus.settings
        self.agent, self.bus, self.outbox, self.worker = agent, bus, outbox, worker
        self.token = agent_token(card.name)
        self.profile = Profile.of(card, settings.capabilities)
        self.is_async = inspect.iscoroutinefunction(agent.handler)
        self.threads = ThreadPoolExecutor(settings.worker_slots * 2, f"agent-{self.token}")
        """Its own, so that a slow agent never holds up another."""
        self.attempts: dict[str, Attempt] = {}
        """By token."""
        self.online = True
        self.loop = asyncio.get_running_loop()
        self._deliveries = count()

    def new_token(self) -> str:
        return f"{self.worker}-{next(self._deliveries)}"
