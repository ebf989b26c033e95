"""From scored candidates to hits: twins are grouped, and variety moves up."""

from dataclasses import dataclass, field
from typing import Final, Protocol

import numpy as np
from numpy.typing import NDArray

from dure.events.values import Example
from dure.search.embedder import Vectors
from dure.search.entries import Entry
from dure.search.query import Query

TWIN_COSINE: Final = 0.88
TWIN_OVERLAP: Final = 0.85
SAME_PURPOSE_SCORE: Final = 0.7
"""Agents with one description are twins unless a name sets their scores further apart."""
CROWDING_COSINE: Final = 0.7
CROWDING_WEIGHT: Final = 0.25


@dataclass(slots=True, eq=False)
class Match:
    entry: Entry
    score: float
    parts: dict[str, float]
    shared: frozenset[str] = frozenset()
    """The request's terms that the card has."""
    online: bool = True
    twins: list["Match"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.entry.card.name

    @property
    def relevance(self) -> float:
        return self.score - self.parts.get("learned", 0.0)

    def add(self, part: str, amount: float) -> None:
        if amount:
            self.parts[part] = self.parts.get(part, 0.0) + amount
            self.score += amount


class Advice(Protocol):
    """What experience adds to one search."""

    def weigh(self, matches: list[Match], query: Query) -> list[Match]:
        """Adds to scores, and leaves out the agents that should not be offered."""

    def order(self, twins: list[Match]) -> list[Match]:
        """The order in which to try agents that do the same job."""

    def examples(self, agent: str, query: Query) -> tuple[Example, ...]: ...


def dice(left: frozenset[str], right: frozenset[str]) -> float:
    """How far two sets of terms overlap, from 0 to 1."""
    return 2 * len(left & right) / (len(left) + len(right)) if left and right else 0.0


def alike(one: Entry, other: Entry, cosine: float) -> bool:
    """Whether two cards describe one job."""
    if one.purpose_terms == other.purpose_terms and one.purpose != other.purpose:
        return False  # "English to French" and "French to English".
    readable = one.readable and other.readable
    return (readable and cosine >= TWIN_COSINE) or dice(
        one.purpose_terms, other.purpose_terms
    ) >= TWIN_OVERLAP


def _twins(best: Match, other: Match, cosine: float) -> bool:
    """Alike cards are still different agents to a request whose words tell them apart."""
    if best.shared == other.shared:
        return alike(best.entry, other.entry, cosine)
    same_purpose = bool(best.entry.purpose) and best.entry.purpose == other.entry.purpose
    return same_purpose and other.relevance >= SAME_PURPOSE_SCORE * best.relevance


def group(matches: list[Match], centres: Vectors, limit: int, diverse: bool) -> list[list[Match]]:
    """Up to `limit` groups of twins, best first. `centres` has a row for each match."""
    scores = np.array([match.score for match in matches])
    readable = np.array([match.entry.readable for match in matches], bool)
    crowding: NDArray[np.float64] = np.zeros(len(matches))
    left = np.ones(len(matches), bool)
    groups: list[list[Match]] = []
    while len(groups) < limit and left.any():
        at = int(np.argmax(np.where(left, scores - crowding, -np.inf)))
        left[at] = False
        best, cosines = matches[at], centres @ centres[at]
        others = zip(np.flatnonzero(left).tolist(), cosines[left].tolist(), strict=True)
        twins = [other for other, cosine in others if _twins(best, matches[other], cosine)]
        left[twins] = False
        groups.append([best, *(matches[other] for other in twins)])
        for match in groups[-1]:
            match.add("crowding", -float(crowding[at]))
        if diverse and readable[at]:
            closeness = (cosines - CROWDING_COSINE) * readable
            crowding = np.maximum(crowding, CROWDING_WEIGHT * closeness)
    return groups


def arrange(twins: list[Match], advice: Advice | None) -> list[Match]:
    """Twins take the group's scores in the order in which they should be tried."""
    scores = sorted((match.score for match in twins), reverse=True)
    ordered = sorted(twins, key=lambda match: not match.online)
    if advice and len(twins) > 1:
        ordered = advice.order(ordered)
    for match, score in zip(ordered, scores, strict=True):
        match.add("turn", score - match.score)
        match.score = score
        match.twins = [other for other in ordered if other is not match]
    return ordered
