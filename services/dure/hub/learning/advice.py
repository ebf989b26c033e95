"""What experience adds to a search. With no history, it adds nothing. No I/O."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random
from typing import Final

import numpy as np

from dure.events.values import Example
from dure.hub.learning.weights import ANYONE, PRIOR, PRUNE_BELOW, Weights, capability
from dure.search.query import Query
from dure.search.ranking import Match, dice
from dure.search.text import terms
from dure.store.learning import Memory

RECORD_SHARE: Final = 0.3
"""A record scales a score, so that success never lifts an agent that does not fit."""
CAPABILITY_WEIGHT: Final = 0.05
MEMORY_WEIGHT: Final = 0.15
STEERS_FROM: Final = 0.6
"""The similarity from which a remembered task counts for routing."""
EXAMPLE_FROM: Final = 0.4
EXAMPLES: Final = 3
PROBE_RATE: Final = 0.03
PROBE_DOUBT: Final = 0.3
"""The worse the leading twin does, the more often another is tried."""
PRUNED_PROBE_RATE: Final = 0.1


class Past:
    """One owner's remembered tasks, by agent, newest first."""

    def __init__(self, memories: Iterable[Memory]) -> None:
        self._tasks: dict[str, list[tuple[Memory, frozenset[str]]]] = defaultdict(list)
        for memory in memories:
            self._tasks[memory.agent].append((memory, frozenset(terms(memory.input))))

    def like(self, agent: str, query: Query, model: str | None) -> list[tuple[float, Memory]]:
        """Each task with its similarity: by meaning if both have vectors, and else by words."""
        found = []
        for memory, words in self._tasks.get(agent, ()):
            if query.vectors is not None and memory.vector and memory.model == model:
                similarity = float(np.frombuffer(memory.vector, np.float32) @ query.vectors[0])
            else:
                similarity = dice(words, query.terms[0])
            found.append((similarity, memory))
        return found


@dataclass(frozen=True, slots=True)
class Adviser:
    weights: Weights
    past: Past
    model: str | None
    sender: str | None
    random: Random

    def weigh(self, matches: list[Match], query: Query) -> list[Match]:
        offered = []
        for match in matches:
            edge = self.weights.get((self.sender, match.name)) if self.sender else None
            pruned = edge is not None and edge.weight < PRUNE_BELOW
            learned = self._learned(match, query)
            if (pruned or learned < 0) and self._probes(
                PRUNED_PROBE_RATE if pruned else PROBE_RATE
            ):
                match.parts["probe"] = 1.0
            elif pruned:
                continue
            else:
                match.add("learned", learned)
            offered.append(match)
        return offered

    def order(self, twins: list[Match]) -> list[Match]:
        if not any((ANYONE, twin.name) in self.weights for twin in twins):
            return twins
        ordered = sorted(twins, key=lambda twin: (not twin.online, -self._weight(twin.name)))
        for twin in ordered:
            twin.parts.pop("probe", None)
        others = [twin for twin in ordered[1:] if twin.online]
        doubt = (1 - self._weight(ordered[0].name)) ** 2
        if others and self._probes(PROBE_RATE + PROBE_DOUBT * doubt):
            probe = self.random.choice(others)
            probe.parts["probe"] = 1.0
            ordered.sort(key=lambda twin: twin is not probe)
        return ordered

    def examples(self, agent: str, query: Query) -> tuple[Example, ...]:
        latest: dict[str, Memory] = {}
        for similarity, memory in sorted(
            self.past.like(agent, query, self.model), key=lambda pair: -round(pair[0], 4)
        ):
            if similarity >= EXAMPLE_FROM:
                latest.setdefault(memory.input, memory)
        good = [Example(it.input, it.output) for it in latest.values() if it.succeeded]
        return tuple(good[:EXAMPLES])

    def _probes(self, rate: float) -> bool:
        return self.random.random() < rate

    def _weight(self, agent: str) -> float:
        row = self.weights.get((self.sender or ANYONE, agent)) or self.weights.get((ANYONE, agent))
        return row.weight if row else PRIOR

    def _learned(self, match: Match, query: Query) -> float:
        learned = RECORD_SHARE * max(match.score, 0) * (self._weight(match.name) - PRIOR)
        vector = capability(self.weights.get((ANYONE, match.name)), self.model)
        if vector is not None and query.vectors is not None:
            learned += CAPABILITY_WEIGHT * float(vector @ query.vectors[0])
        close = [
            (similarity - STEERS_FROM) / (1 - STEERS_FROM) * (1 if memory.succeeded else -1)
            for similarity, memory in self.past.like(match.name, query, self.model)
            if similarity > STEERS_FROM
        ]
        return learned + MEMORY_WEIGHT * sum(close) / (1 + len(close))
