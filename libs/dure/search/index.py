"""The in-memory index. Cards come and go one at a time, and their vectors may follow later."""

import math
from collections.abc import Iterable
from typing import Final

import numpy as np
from numpy.typing import NDArray

from dure.events.cards import Card
from dure.events.errors import Invalid, NotFound
from dure.events.hub import Found, Hit, SearchAgents
from dure.events.subjects import OPERATOR
from dure.search.embedder import Embedder, Vectors
from dure.search.entries import Entry, read_card
from dure.search.keywords import Keywords
from dure.search.query import READABLE, Query, read_query
from dure.search.ranking import Advice, Match, alike, arrange, dice, group

Scores = NDArray[np.float32]
"""A row for the whole request and one for each clause; a column for each card."""

MEANING_WEIGHT: Final = 0.8
"""Keywords have the rest."""
CLAUSE_WEIGHT: Final = 0.5
CLAUSE_LEAD: Final = 0.5
"""How much a card's gap to a clause's best card counts against it, so each clause gets a place."""
POOL: Final = 30
"""The cards beyond `limit` that get a closer look."""
LIMIT_MAX: Final = 1_000
COVERAGE_CARDS: Final = 30
"""Coverage counts a catalogue as at least this large: a term in both of two cards is not common."""
BLOCK: Final = 32
"""Cards a matrix product. BLAS runs a larger one on threads that spin, for twice the CPU time."""


class Index:
    def __init__(self) -> None:
        self.embedder: Embedder | None = None
        self.reason = "no embedding model is loaded."
        """Why there is no embedder."""
        self.offline: set[str] = set()
        self.entries: dict[str, Entry] = {}
        self.unembedded: dict[str, Entry] = {}
        self._slots: list[Entry | None] = []
        self._free: list[int] = []
        self._keywords = Keywords()
        self._centres: Vectors = np.zeros((BLOCK, 0), np.float32)
        self._allowed: dict[str, NDArray[np.bool_]] = {}

    def put(self, card: Card, more_examples: Iterable[str] = ()) -> Entry:
        """The card is found by its keywords at once, and by meaning after `set_vectors`."""
        self.remove(card.name)
        entry = self.entries[card.name] = self.unembedded[card.name] = read_card(
            card, more_examples
        )
        if not self._free:
            self._free.append(len(self._slots))
            self._slots.append(None)
        entry.slot = self._free.pop()
        self._slots[entry.slot] = entry
        if entry.slot >= len(self._centres):
            self._centres = np.pad(self._centres, ((0, entry.slot), (0, 0)))
        self._keywords.add(entry.slot, entry.terms)
        self._allowed.clear()
        return entry

    def remove(self, name: str) -> None:
        if entry := self.entries.pop(name, None):
            self.unembedded.pop(name, None)
            self._keywords.remove(entry.slot)
            self._centres[entry.slot] = 0
            self._slots[entry.slot] = None
            self._free.append(entry.slot)
            self._allowed.clear()

    def set_vectors(self, entry: Entry, vectors: Vectors) -> None:
        """Does nothing if the card has changed since."""
        assert self.embedder
        if self.unembedded.get(entry.card.name) is not entry:
            return
        del self.unembedded[entry.card.name]
        if not self._centres.shape[1]:
            self._centres = np.zeros((len(self._centres), vectors.shape[1]), np.float32)
        entry.vectors = vectors
        entry.readable = self.embedder.reads(entry.card.description or entry.about[0]) >= READABLE
        self._centres[entry.slot] = entry.centre(vectors)

    async def search(
        self, call: SearchAgents, principal: str = OPERATOR, advice: Advice | None = None
    ) -> Found:
        if not 1 <= call.limit <= LIMIT_MAX:
            raise Invalid(f"Set limit to a number from 1 to {LIMIT_MAX}.")
        if call.twins_of is None and not call.text.strip():
            raise Invalid("Give a text to search for.")
        embedder = self.embedder if call.twins_of is None else None
        query = await read_query(call.text, embedder, principal)
        allowed = self._among(call.among, principal)
        if call.twins_of is None:
            matches = self._matches(query, allowed, call)
        else:
            matches = self._stand_ins(call.twins_of, allowed, principal)
        matches = advice.weigh(matches, query) if advice else matches
        matches.sort(key=lambda match: (-match.score, match.name))
        if call.twins_of is None:
            matches = self._rerank(matches, call, advice)
        else:
            matches = arrange(matches, advice)
        hits = tuple(_hit(match, query, advice) for match in matches[: call.limit])
        return Found(hits, self._note(query))

    def _rerank(
        self, matches: list[Match], call: SearchAgents, advice: Advice | None
    ) -> list[Match]:
        centres = self._centres[[match.entry.slot for match in matches]]
        groups = [
            arrange(some, advice) for some in group(matches, centres, call.limit, call.diverse)
        ]
        if call.diverse:
            return [twins[0] for twins in groups]
        return sorted((match for twins in groups for match in twins), key=lambda it: -it.score)

    def _note(self, query: Query) -> str | None:
        if reason := query.reason if self.embedder else self.reason:
            return f"Searched by keywords alone: {reason}"
        if self.unembedded:
            return f"{len(self.unembedded):,} cards are not embedded yet, and match by keywords."
        return None

    def _among(self, names: Iterable[str] | None, principal: str) -> NDArray[np.bool_]:
        if principal not in self._allowed:
            usable = [entry is not None and entry.card.allows(principal) for entry in self._slots]
            self._allowed[principal] = np.array(usable, bool)
        if names is None:
            return self._allowed[principal]
        named = np.zeros(len(self._slots), bool)
        named[[self.entries[name].slot for name in names if name in self.entries]] = True
        return named & self._allowed[principal]

    def _entries(self, slots: NDArray[np.intp]) -> list[Entry]:
        return [entry for slot in slots.tolist() if (entry := self._slots[slot])]

    def _matches(self, query: Query, allowed: NDArray[np.bool_], call: SearchAgents) -> list[Match]:
        """Scores every card by its centre, and then the best by each skill and example too."""
        if not allowed.any():
            return []
        slots = len(self._slots)
        bm25 = np.stack([self._keywords.scores(terms, slots) for terms in query.terms]) * allowed
        # One rare term is worth about log(n), so a catalogue's only weak match stays weak.
        keywords = bm25 / (bm25.max(axis=1, keepdims=True) + math.log(1 + len(self.entries)))
        vectors = query.vectors if self._centres.shape[1] else None
        meaning = self._meaning(vectors, keywords)
        weight = 0.0 if vectors is None else MEANING_WEIGHT
        rough = np.where(allowed, weight * meaning + (1 - weight) * keywords, np.float32(-1))
        wanted = allowed if vectors is not None or call.among is not None else bm25[0] > 0
        pool = _best(_fuse(rough), wanted, call.limit + POOL)
        entries, meaning, keywords = self._entries(pool), meaning[:, pool], keywords[:, pool]
        absolute = [_look_closer(it, vectors, meaning[:, at]) for at, it in enumerate(entries)]
        meaning, keywords = weight * meaning, (1 - weight) * keywords
        columns = _fuse(meaning + keywords), meaning[0], keywords[0], bm25[0, pool]
        idf = {term: self._keywords.idf(term, COVERAGE_CARDS) for term in query.terms[0]}
        return [
            self._match(entry, parts, scores, idf, query.terms[0])
            for entry, parts, scores in zip(
                entries, absolute, np.stack(columns, 1).tolist(), strict=True
            )
        ]

    def _cosines(self, vectors: Vectors) -> Scores:
        slots, blocks = len(self._slots), math.ceil(len(self._slots) / BLOCK)
        centres = self._centres[: blocks * BLOCK].reshape(blocks, BLOCK, vectors.shape[1])
        cosines = (centres @ vectors.T).reshape(blocks * BLOCK, len(vectors))
        return np.ascontiguousarray(cosines[:slots].T)

    def _meaning(self, vectors: Vectors | None, keywords: Scores) -> Scores:
        if vectors is None:
            return np.zeros_like(keywords)
        meaning = self._cosines(vectors)
        # Keywords stand in for a vector that is not made yet, so that a new card can win.
        waiting = [entry.slot for entry in self.unembedded.values()]
        meaning[:, waiting] = keywords[:, waiting]
        return meaning

    def _match(
        self,
        entry: Entry,
        parts: dict[str, float],
        scores: list[float],
        idf: dict[str, float],
        terms: frozenset[str],
    ) -> Match:
        score, meaning, keywords, bm25 = scores
        shared = self._keywords.shared(entry.slot, terms)
        coverage = sum(idf[term] for term in shared) / sum(idf.values()) if shared else 0.0
        clause = score - meaning - keywords
        addends = {"meaning": meaning, "keywords": keywords, "clause": clause}
        wording = self._keywords.cosine(entry.slot, idf) if shared else 0.0
        parts = addends | parts | {"bm25": bm25, "coverage": coverage, "wording": wording}
        return Match(entry, score, parts, shared, entry.card.name not in self.offline)

    def _stand_ins(self, name: str, allowed: NDArray[np.bool_], principal: str) -> list[Match]:
        agent = self.entries.get(name)
        if agent is None or not agent.card.allows(principal):
            raise NotFound(f"There is no agent {name!r}. See `dure agents list`.")
        cosines = self._cosines(self._centres[[agent.slot]])[0]
        bm25 = self._keywords.scores(agent.purpose_terms, len(self._slots))
        matches = []
        for entry in self._entries(
            np.union1d(_best(cosines, allowed, POOL), _best(bm25, allowed, POOL))
        ):
            cosine = float(cosines[entry.slot])
            if entry is not agent and alike(agent, entry, cosine):
                parts = {"overlap": dice(agent.purpose_terms, entry.purpose_terms)}
                if agent.readable and entry.readable:
                    parts["similarity"] = cosine
                online = entry.card.name not in self.offline
                matches.append(Match(entry, max(parts.values()), parts, online=online))
        return matches


def _fuse(scores: Scores) -> Scores:
    """One score a card, from how it fits the whole request and the clause it fits best."""
    whole, clauses = scores[0], scores[1:]
    if not clauses.size:
        return np.asarray(whole)
    behind = clauses.max(axis=1, keepdims=True) - clauses
    best_clause = (clauses - CLAUSE_LEAD * behind).max(axis=0)
    return np.asarray((1 - CLAUSE_WEIGHT) * whole + CLAUSE_WEIGHT * best_clause)


def _best(scores: Scores, wanted: NDArray[np.bool_], count: int) -> NDArray[np.intp]:
    slots = np.flatnonzero(wanted)
    return slots if len(slots) <= count else slots[np.argpartition(-scores[slots], count)[:count]]


def _look_closer(entry: Entry, vectors: Vectors | None, meaning: Scores) -> dict[str, float]:
    """Raises `meaning` in place where one skill or example fits better than the card's centre."""
    if vectors is None or entry.vectors is None:
        return {}
    parts = dict.fromkeys(("similarity", "centre"), float(meaning[0]))
    if len(entry.vectors) == 1:
        return parts
    cosines = entry.vectors @ vectors.T
    parts["similarity"] = float(max(meaning[0], cosines[:, 0].max()))
    if entry.examples:
        examples = cosines[len(entry.about) :]
        parts["example"] = float(examples[:, 0].max())
        examples *= np.abs(examples)  # One example says little, unless it is nearly the request.
    np.maximum(meaning, cosines.max(axis=0), out=meaning)
    return parts


def _hit(match: Match, query: Query, advice: Advice | None) -> Hit:
    return Hit(
        match.entry.card,
        round(match.score, 4),
        {part: round(value, 4) + 0.0 for part, value in match.parts.items()},
        match.online,
        tuple(twin.name for twin in match.twins),
        advice.examples(match.name, query) if advice else (),
    )
