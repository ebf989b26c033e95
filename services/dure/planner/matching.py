"""Stage 2: finds the agent for each part of a request, and how far to trust the choice."""

import asyncio
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Final

from dure.events.cards import Card
from dure.events.hub import Hit
from dure.events.values import FileRef
from dure.planner.analysis import Clause, whole_of
from dure.planner.catalog import Catalog
from dure.planner.dependencies import accepts
from dure.planner.reading import card_terms, name_terms, needed_id, purpose_terms, returns_id
from dure.search.text import content_words, terms

CANDIDATES: Final = 20
DEPTH: Final = 10
"""Hits taken from each search."""
SURE: Final = 0.335
"""The evidence at which an agent starts unasked. Raising it means more questions."""
SURE_BY_WORDS: Final = 0.17
"""The same, where search runs on keywords alone."""
RIVAL_WEIGHT: Final = 0.8
"""How much the best agent left out counts against the chosen one."""
EXAMPLE_COSINE: Final = 0.85
"""A request this close to an example is that example in other words."""
STRANGER_COSINE: Final = 0.2
"""What an unrelated card scores. A small catalogue's lack of rivals is no evidence."""

VAGUE: Final = frozenset(
    terms(
        """find provide get show assist assistance guide gather information details data one some
        any anything something way idea suggestion recommend recommendation option advice task
        topic relevant specific possible appreciate greatly really chatbot access look out"""
    )
)
_PARTS: Final = re.compile(r",\s|\s(?:and|as well as|of (?:an?|the)|that)\s|(?<=[와과랑])\s")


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


async def search(clauses: Sequence[Clause], catalog: Catalog) -> Searches:
    request = whole_of(clauses).words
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


def match(found: Searches) -> list[Match]:
    """One agent for the whole request, unless its clauses clearly call for different ones."""
    if not found.whole:
        return []
    matches: list[Match] = []
    context = ""
    for clause, hits in found.clauses:
        ranked = _ranked(clause, hits, found.whole)
        if ranked and _is_task(clause, ranked[0]):
            clause = replace(clause, text=context + clause.text)
            matches += _agents_for(clause, ranked, matches)
            context = ""
        elif matches:
            matches[-1] = _joined(matches[-1], clause)
        else:
            context += f"{clause.text} "
    matches = _merge_neighbours(matches)
    if len(matches) > 1:
        return [*map(_feeding, matches, matches[1:]), matches[-1]]
    request = whole_of([clause for clause, _ in found.clauses])
    ranked = _ranked(request, found.whole, found.whole)
    return [Match(request, ranked[0], ranked)]


def fit(hit: Hit) -> float:
    """From 0 to 1, whatever the catalogue: how much the card is about the text."""
    coverage = hit.parts.get("coverage", 0.0)
    if "centre" not in hit.parts:
        return math.sqrt(coverage) * 0.8
    return 0.7 * hit.parts["centre"] + 0.3 * coverage


def is_sure(found: Match, planned: Collection[str]) -> bool:
    """Whether the agent fits well, and better than any that the plan leaves out."""
    hit, asked = found.hit, frozenset(terms(found.clause.words))
    rivals = [
        other
        for other in found.hits
        if other.card.name not in planned and other.card.name not in hit.twins
    ]

    def best_rival(part: str) -> float:
        return max((other.parts.get(part, 0.0) for other in rivals), default=0.0)

    if hit.parts.get("example", 0.0) >= max(EXAMPLE_COSINE, best_rival("example") + 0.1):
        return True
    if _quotes(asked, hit.card) and not any(_quotes(asked, other.card) for other in rivals):
        return True
    by_words = not _is_coincidence(found.clause, hit.card)
    wording = hit.parts.get("wording", 0.0) - RIVAL_WEIGHT * best_rival("wording")
    coverage = hit.parts.get("coverage", 0.0)
    alone = not best_rival("coverage")
    # A card with examples has shown what it means by its name: "order" need not take pizzas.
    name_will_do = coverage == 1 or not _examples(hit.card)
    by_name = by_words and name_will_do and _named(found.clause, hit) == 1
    if by_name and alone and is_plausible(hit):
        return True
    if "centre" not in hit.parts:
        return by_words and (wording >= SURE_BY_WORDS or (alone and coverage >= 0.25))
    described = len(asked & purpose_terms(hit.card)) / max(len(asked), 1)
    meaning = hit.parts["centre"] - RIVAL_WEIGHT * max(best_rival("centre"), STRANGER_COSINE)
    return meaning + 0.4 * wording + 0.2 * described >= SURE


def _examples(card: Card) -> list[frozenset[str]]:
    texts = [*card.examples, *(text for skill in card.skills for text in skill.examples)]
    return [frozenset(terms(text)) for text in texts]


def _quotes(asked: frozenset[str], card: Card) -> bool:
    """The request has the very terms of one of the card's examples."""
    return bool(asked) and asked in _examples(card)


def _is_coincidence(clause: Clause, card: Card) -> bool:
    """Only one of several words is on the card, and that is too little to act on.

    One word does if several examples use it. Unless the agent needs approval, it also does if
    the agent is repeatable, or has the word in its name and in half of any examples.
    """
    words = {frozenset(terms(word)) - VAGUE for word in content_words(clause.words)} - {frozenset()}
    known = [word for word in words if word & card_terms(card)]
    if len(known) != 1 or len(words) == 1:
        return False
    examples = _examples(card)
    uses = sum(bool(known[0] & example) for example in examples)
    called = known[0] & name_terms(card) and 2 * uses >= len(examples)
    return uses < 2 and (card.approval or not (card.repeatable or called))


def for_files(found: Match, files: Sequence[FileRef]) -> Match:
    """Of agents that fit about as well, only those that can read an attachment are in question."""
    able = tuple(hit for hit in found.hits if any(accepts(hit.card, file) for file in files))
    if found.hit in able:
        return replace(found, hits=able)
    if able and fit(able[0]) >= 0.8 * fit(found.hit):
        return replace(found, hit=able[0], hits=able)
    return found


def is_plausible(hit: Hit) -> bool:
    return fit(hit) >= 0.15


def _named(clause: Clause, hit: Hit) -> float:
    """The share of the agent's name that the clause spells out."""
    name = name_terms(hit.card)
    return len(name.intersection(terms(clause.words))) / len(name) if name else 0.0


def _ranked(clause: Clause, hits: Sequence[Hit], whole: Sequence[Hit]) -> tuple[Hit, ...]:
    """By the clause's own search, helped by the rest of the request and by the agent's name.

    Among twins the hub's order stands, as it knows who is online and who succeeds.
    """
    overall = {hit.card.name: hit.score for hit in whole}
    verb = terms(clause.words.partition(" ")[0])

    def score(hit: Hit) -> float:
        context = overall.get(hit.card.name, whole[-1].score)
        called = bool(verb) and terms(hit.card.name) == verb
        return hit.score + 0.3 * context + 0.1 * _named(clause, hit) + 0.25 * called

    ranked = sorted(hits, key=score, reverse=True)
    first = [hit for hit in hits if hit is ranked[0] or hit.card.name in ranked[0].twins]
    return (*first, *(hit for hit in ranked if hit not in first))


def _is_task(clause: Clause, best: Hit) -> bool:
    """Else the clause is courtesy, or gives values or background for its neighbour."""
    named = _named(clause, best) >= 0.5
    if not clause.asks:
        return named and fit(best) >= 0.5
    if VAGUE.issuperset(terms(clause.words)):
        return False
    return fit(best) >= (0.1 if named else 0.25)


def _agents_for(clause: Clause, hits: tuple[Hit, ...], before: Sequence[Match]) -> list[Match]:
    """The clause's best agent, and one for each further thing that only another's name has."""
    chosen = [hits[0]]
    parts = _PARTS.split(clause.words)
    for part in parts if len(parts) > 1 else ():
        taken = [*chosen, *(found.hit for found in before)]
        wanted = set(terms(part)).difference(*(card_terms(hit.card) for hit in taken))
        chosen += [
            hit
            for hit in hits[:6]
            if wanted & name_terms(hit.card)
            and fit(hit) >= max(0.3, 0.65 * fit(hits[0]))
            and name_terms(hit.card) <= wanted.union(terms(clause.words), card_terms(hits[0].card))
        ][:1]
    beside = replace(clause, ordered=False, closing=False, refers_back=False, beside=True)
    return [Match(beside if hit is not chosen[0] else clause, hit, hits) for hit in chosen]


def _feeding(found: Match, following: Match) -> Match:
    """Of close candidates, the one that returns the id which the next agent needs."""
    wanted = needed_id(following.hit.card)
    if not wanted or needed_id(found.hit.card) == wanted:
        return found
    close = (hit for hit in found.hits if fit(hit) >= 0.6 * fit(found.hit))
    suppliers = (
        hit for hit in close if returns_id(hit.card, wanted) and needed_id(hit.card) != wanted
    )
    return replace(found, hit=next(suppliers, found.hit)) if following.clause.refers_back else found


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
