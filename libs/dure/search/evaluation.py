"""Scores a search method on labelled queries."""

import math
from collections.abc import Awaitable, Callable, Collection, Sequence
from statistics import fmean
from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from dure.events.cards import Card
from dure.events.errors import Invalid, Unavailable, suggest
from dure.events.hub import SearchAgents
from dure.search.embedder import Embedder
from dure.search.local import open_index
from dure.settings import Settings

DEPTH: Final = 5

Method = Literal["dure", "reference"]
Search = Callable[[str], Awaitable[list[str]]]


class Labelled(Struct):
    query: Annotated[str, Meta(pattern=r"\S")]
    relevant: Annotated[list[str], Meta(min_length=1)]


class Scores(Struct):
    ndcg_at_5: float
    recall_at_5: float
    cards: int
    queries: int
    note: str | None = None


def ndcg(found: Sequence[str], relevant: Collection[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(DEPTH)]
    gained = sum(gain for gain, name in zip(gains, found, strict=False) if name in relevant)
    return gained / sum(gains[: len(relevant)])


async def evaluate(
    settings: Settings, cards: list[Card], rows: list[Labelled], method: Method, *, rerank: bool
) -> Scores:
    _check(cards, rows)
    async with open_index(settings, cards if method == "dure" else ()) as index:
        notes: dict[str | None, None] = {}

        async def own(text: str) -> list[str]:
            found = await index.search(SearchAgents(text, DEPTH, diverse=rerank))
            notes[found.note] = None
            return [hit.card.name for hit in found.hits]

        search: Search = own
        if method == "reference":
            if index.embedder is None:
                raise Unavailable(f"The reference method needs embeddings, but {index.reason}")
            search = await _reference(cards, index.embedder, rerank)
        pairs = [(await search(row.query), set(row.relevant)) for row in rows]
    return Scores(
        fmean(ndcg(found, relevant) for found, relevant in pairs),
        fmean(len(relevant.intersection(found)) / len(relevant) for found, relevant in pairs),
        len(cards),
        len(rows),
        next(filter(None, notes), None),
    )


async def _reference(cards: list[Card], embedder: Embedder, rerank: bool) -> Search:
    from dure.search.reference import Reference  # Its library is slow to import.

    reference = await Reference.over(cards, embedder)
    return lambda text: reference.search(text, DEPTH, rerank=rerank)


def _check(cards: list[Card], rows: list[Labelled]) -> None:
    names: set[str] = set()
    for card in cards:
        if card.name in names:
            raise Invalid(f"Two cards are named {card.name!r}. Keep one.")
        names.add(card.name)
    for row in rows:
        for name in set(row.relevant) - names:
            raise Invalid(
                f"The query {row.query[:80]!r} names {name!r}, which has no card. "
                f"{suggest(name, names)}"
            )
