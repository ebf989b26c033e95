"""This replica's copy of what was learned, and the operator's calls about it."""

import asyncio
from random import Random
from typing import Final

from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events.errors import NotFound, suggest
from dure.events.hub import SearchAgents
from dure.events.learning import (
    AgentStanding,
    EdgeStanding,
    Learned,
    LearningCall,
    RebuildLearning,
    ResetLearning,
)
from dure.hub.learning.advice import Adviser, Past
from dure.hub.learning.weights import ANYONE, PRUNE_BELOW, Weights, by_edge
from dure.store import learning
from dure.store.db import Store, safe_text
from dure.store.learning import Marks, Owner

OWNERS_KEPT: Final = 256


class Experience:
    def __init__(self, store: Store) -> None:
        self.marks = Marks(0, 0, 0)
        self._store = store
        self._weights: Weights = {}
        self._pasts: dict[Owner, Past] = {}
        self._following = asyncio.Lock()
        self._random = Random()

    async def follow(self, connection: AsyncConnection) -> None:
        """Catches up with what any replica has written."""
        async with self._following:
            marks, known = await learning.read_marks(connection), self.marks
            if marks.epoch != known.epoch:
                self._weights = by_edge(await learning.read_weights(connection))
                self._pasts = {}
            elif marks.revision != known.revision:
                self._weights |= by_edge(await learning.read_weights(connection, known.revision))
                changed = await learning.owners_changed(connection, known.revision)
                self._pasts = {who: it for who, it in self._pasts.items() if who not in changed}
            self.marks = marks

    def drop_pasts(self) -> None:
        """Memories go when their runs are pruned, which nobody announces."""
        self._pasts = {}

    async def adviser(
        self, principal: str, call: SearchAgents, model: str | None
    ) -> Adviser | None:
        if not self._weights:
            return None
        owner = Owner(principal, safe_text(call.user or ""))
        # If the copy is replaced meanwhile, this read goes into the old one and is not kept.
        pasts = self._pasts
        if (past := pasts.pop(owner, None)) is None:
            async with self._store.read() as connection:
                past = Past(await learning.read_memories(connection, owner))
        pasts[owner] = past
        if len(pasts) > OWNERS_KEPT:
            del pasts[next(iter(pasts))]
        return Adviser(self._weights, past, model, call.sender, self._random)

    async def answer(self, call: LearningCall) -> Learned:
        if isinstance(call, RebuildLearning):
            async with self._store.write() as connection:
                await learning.start_over(self._store, connection)
        elif isinstance(call, ResetLearning):
            await self._reset(call.agent)
        async with self._store.read() as connection:
            await self.follow(connection)
            memories = await learning.count_memories(connection)
        only = None if isinstance(call, RebuildLearning) else call.agent
        rows = [row for key, row in sorted(self._weights.items()) if only is None or only in key]
        return Learned(
            tuple(
                AgentStanding(
                    row.agent,
                    round(row.weight, 4),
                    row.successes,
                    row.failures,
                    memories.get(row.agent, 0),
                    row.capability is not None,
                )
                for row in rows
                if row.sender == ANYONE
            ),
            tuple(
                EdgeStanding(
                    row.sender,
                    row.agent,
                    round(row.weight, 4),
                    row.successes,
                    row.failures,
                    row.weight < PRUNE_BELOW,
                )
                for row in rows
                if row.sender != ANYONE
            ),
        )

    async def _reset(self, agent: str | None) -> None:
        async with self._store.write() as connection:
            rows = await learning.read_weights(connection)
            known = {name for row in rows for name in (row.sender, row.agent)} - {ANYONE}
            if agent is not None and agent not in known:
                raise NotFound(f"Nothing was learned about {agent!r}. {suggest(agent, known)}")
            await learning.forget(self._store, connection, agent)
