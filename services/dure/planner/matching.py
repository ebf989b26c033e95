"""Stage 2: finds the agent for each part of a request, and how far to trust the choice."""

import asyncio
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Final

from dure.events.hub import Hit
from dure.planner.analysis import Clause
from dure.planner.catalog import Catalog
from dure.planner.reading import card_terms, name_terms
from dure.search.text import terms

CANDIDATES: Final = 20
DEPTH: Final = 10
"""Hits taken from each search."""

_COORDINATED: Final = re.compile(r",\s*(?:and\s+)?|\s+and\s+|\s+as well as\s+|(?<=[와과랑])\s+")


@dataclass(frozen=True)
class Match:
    """One agent, and the part of the request that it is to do."""

    clause: Clause
    hit: Hit
    hits: tuple[Hit, ...]
    """All that the search for the clause found, best first."""

    @property
    def agent(self) -> str:
        return self.hit.card.name


@dataclass(frozen=True)
class Searches:
    whole: tuple[Hit, ...]
    clauses: tuple[tuple[Clause, tuple[Hit, ...]], ...]


async def search(request: str, clauses: Sequence[Clause], catalog: Catalog) -> Searches:
    if len(clauses) == 1:
        whole = await catalog.search(request, CANDIDATES)
        return Searches(whole, ((clauses[0], whole[:DEPTH]),))
    whole, *each = await asyncio.gather(
        catalog.search(request, CANDIDATES),
        *(catalog.search(clause.words, DEPTH) for clause in clauses),
    )
    return Searches(whole, tuple(zip(clauses, each, strict=True)))


def candidates(found: Searches, limit: int = CANDIDATES) -> list[Hit]:
    """The searches' best, taken in turns, so that no clause goes without."""
    ranks = zip_longest(found.whole, *(hits for clause, hits in found.clauses if clause.asks))
    best: dict[str, Hit] = {}
    for hit in (hit for rank in ranks for hit in rank if hit):
        best.setdefault(hit.card.name, hit)
    return list(best.values())[:limit]


def match(request: Clause, found: Searches) -> list[Match]:
    """One agent for the whole request, unless its clauses clearly call for different ones."""
    if not found.whole:
        return []
    matches: list[Match] = []
    context = ""
    for clause, hits in found.clauses:
        if hits and _is_task(clause, hits[0]):
            clause = replace(clause, text=context + clause.text)
            matches += _agents_for(clause, hits, found.whole, matches)
            context = ""
        elif matches and not context:
            matches[-1] = _joined(matches[-1], clause)
        else:
            context += f"{clause.text} "
    matches = _merge_neighbours(matches)
    if len(matches) > 1:
        return matches
    return [Match(request, _online_first(found.whole), found.whole)]


def fit(hit: Hit) -> float:
    """From 0 to 1, whatever the catalogue: how much the card is about the text."""
    coverage = hit.parts.get("coverage", 0.0)
    if "similarity" not in hit.parts:
        return coverage
    return 0.7 * hit.parts["similarity"] + 0.3 * coverage


def is_sure(found: Match, planned: Collection[str]) -> bool:
    """Whether the agent fits well, and better than any that the plan leaves out."""
    hit = found.hit
    if hit.parts.get("example", 0.0) >= 0.9:
        return True
    rivals = [other for other in found.hits if other.card.name not in planned]
    lead = fit(hit) - max((fit(other) for other in rivals if not _alike(hit, other)), default=0.0)
    return lead > 0 and fit(hit) + lead >= 0.6


def is_plausible(hit: Hit) -> bool:
    return fit(hit) >= 0.15


def _alike(hit: Hit, other: Hit) -> bool:
    return other.card.name in hit.twins or other.card.description == hit.card.description != ""


def _online_first(hits: Sequence[Hit]) -> Hit:
    return next((hit for hit in hits if hit.online and _alike(hits[0], hit)), hits[0])


def _is_task(clause: Clause, best: Hit) -> bool:
    return fit(best) >= (0.25 if clause.asks else 0.55)


def _agents_for(
    clause: Clause, hits: tuple[Hit, ...], whole: Sequence[Hit], before: Sequence[Match]
) -> list[Match]:
    """The clause's best agent, and one more for each listed thing that only another names."""
    overall = {hit.card.name: hit.score / max(whole[0].score, 1e-9) for hit in whole}
    top = max(hits[0].score, 1e-9)
    ranked = sorted(hits, key=lambda hit: -hit.score / top - 0.3 * overall.get(hit.card.name, 0))
    chosen = [_online_first(ranked)]
    parts = _COORDINATED.split(clause.words)
    for part in parts if len(parts) > 1 else ():
        known = {
            term for hit in (*chosen, *(m.hit for m in before)) for term in card_terms(hit.card)
        }
        wanted = set(terms(part)) - known
        chosen += [hit for hit in ranked[:4] if wanted & name_terms(hit.card) and fit(hit) >= 0.3][
            :1
        ]
    beside = replace(clause, ordered=False, closing=False, refers_back=False, beside=True)
    return [Match(beside if hit is not chosen[0] else clause, hit, hits) for hit in chosen]


def _joined(found: Match, clause: Clause) -> Match:
    joint = " " if found.clause.text[-1] in ".!?," else ", "
    return replace(
        found, clause=replace(found.clause, text=found.clause.text + joint + clause.text)
    )


def _merge_neighbours(matches: Sequence[Match]) -> list[Match]:
    merged: list[Match] = []
    for found in matches:
        if merged and merged[-1].agent == found.agent:
            merged[-1] = _joined(merged[-1], found.clause)
        else:
            merged.append(found)
    return merged
