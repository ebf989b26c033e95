"""Learns from ended runs in batches, off their path. Any number of replicas count each once."""

import asyncio
import logging
import time
from dataclasses import dataclass
from itertools import islice
from typing import Final

from dure.bus.lifecycle import wait_until
from dure.events.facts import RunAccepted
from dure.hub.indexer import Indexer
from dure.hub.learning.experience import Experience
from dure.hub.learning.lessons import Lesson, lessons
from dure.hub.learning.weights import Weights, by_edge, learn
from dure.search.embedder import Vectors
from dure.search.query import read_query
from dure.store import learning
from dure.store.db import Store
from dure.store.learning import Memory, Owner, Unlearned
from dure.store.runs import facts_of, read_journals

log = logging.getLogger(__name__)

RUNS_A_BATCH: Final = 100
TASKS_A_BATCH: Final = 100
"""Only a batch's last tasks are embedded and remembered. Every outcome counts."""
IDLE_S: Final = 5.0
BUSY_S: Final = 0.1
"""The time between looks, when nothing is being routed and when something is."""
LATE_S: Final = 1.0
SWEEP_S: Final = 15.0
"""A run may be committed a little after the time it bears. A sweep looks back twice this far."""
MARK_S: Final = 300.0


@dataclass(frozen=True, slots=True)
class _Taught:
    run: str
    owner: Owner
    lesson: Lesson


def _teaches(run: Unlearned, journal: list[bytes]) -> list[_Taught]:
    facts = [fact for fact in facts_of(journal) if fact.seq <= run.version]
    accepted = facts[0]
    assert isinstance(accepted, RunAccepted)
    owner = Owner(accepted.principal, accepted.submission.user or "")
    return [_Taught(run.id, owner, it) for it in lessons(facts) if it.seq > run.learned]


class Learner:
    def __init__(self, store: Store, experience: Experience, indexer: Indexer) -> None:
        self._store = store
        self._experience = experience
        self._indexer = indexer
        self._routing = asyncio.Event()
        self._epoch: int | None = None
        self._behind = True
        self._through = 0.0
        self._sweep_at = 0.0

    def poke(self) -> None:
        """Something is being routed, so fresh outcomes matter."""
        self._routing.set()

    async def rest(self) -> None:
        if not self._behind:
            await asyncio.sleep(BUSY_S)
            await wait_until(self._routing, IDLE_S)
            self._routing.clear()

    async def work(self) -> None:
        now = time.time()
        async with self._store.read() as connection:
            await self._experience.follow(connection)
            since = self._since(now)
            batch = await learning.unlearned(connection, since, RUNS_A_BATCH)
        self._behind = len(batch) == RUNS_A_BATCH
        through = batch[-1].updated_at if self._behind else now
        if batch or through > self._experience.marks.through + MARK_S:
            await self._learn(batch, through)
        self._through = through

    def _since(self, now: float) -> float:
        marks = self._experience.marks
        if marks.epoch != self._epoch:
            self._epoch, self._through, self._sweep_at = marks.epoch, marks.through, now
        if now >= self._sweep_at:
            self._through -= 2 * SWEEP_S
            self._sweep_at = now + SWEEP_S
            self._experience.drop_pasts()
        return self._through - LATE_S

    async def _learn(self, batch: list[Unlearned], through: float) -> None:
        taught = await self._read(batch)
        vectors = await self._embed(taught)
        store = self._store
        async with store.write() as connection:
            marks = await learning.lock(store, connection)
            if marks.epoch != self._epoch:
                return
            won = await learning.claim(store, connection, batch)
            taught = [it for it in taught if it.run in won]
            agents = {it.lesson.agent for it in taught}
            weights = by_edge(await learning.read_weights(connection, agents=agents))
            changed, remembered = self._apply(taught, weights, vectors)
            await learning.save(store, connection, marks.revision, changed.values(), remembered)
            await learning.mark_through(store, connection, max(through, marks.through))
        async with store.read() as connection:
            await self._experience.follow(connection)

    async def _read(self, batch: list[Unlearned]) -> list[_Taught]:
        async with self._store.read() as connection:
            journals = await read_journals(connection, [run.id for run in batch])
        taught = []
        for run in (run for run in batch if run.id in journals):
            try:
                taught += _teaches(run, journals[run.id])
            except Exception:  # One run that cannot be read must not end all learning.
                log.exception("Nothing is learned from a run", extra={"run": run.id})
            await asyncio.sleep(0)
        return taught

    async def _embed(self, taught: list[_Taught]) -> dict[str, Vectors | None]:
        tasks = {it.lesson.task: it.owner.principal for it in reversed(taught) if it.lesson.task}
        if tasks:
            await self._indexer.settle()
        vectors: dict[str, Vectors | None] = {}
        for task, principal in islice(tasks.items(), TASKS_A_BATCH):
            query = await read_query(task, self._indexer.index.embedder, principal)
            vectors[task] = None if query.vectors is None else query.vectors[0]
        return vectors

    def _apply(
        self, taught: list[_Taught], weights: Weights, vectors: dict[str, Vectors | None]
    ) -> tuple[Weights, list[Memory]]:
        model = self._indexer.model
        changed: Weights = {}
        remembered: dict[tuple[str, str], Memory] = {}
        for it in taught:
            lesson, vector = it.lesson, vectors.get(it.lesson.task)
            rows = learn(weights, lesson, vector, model)
            weights |= rows
            changed |= rows
            if lesson.task in vectors:
                remembered[it.run, lesson.step] = Memory(
                    it.run,
                    lesson.step,
                    *it.owner,
                    lesson.agent,
                    lesson.task,
                    lesson.output,
                    lesson.succeeded,
                    None if vector is None else vector.tobytes(),
                    model,
                    lesson.at,
                )
        return changed, list(remembered.values())[-TASKS_A_BATCH:]
