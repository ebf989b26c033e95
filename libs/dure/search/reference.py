"""The textbook hybrid search that Dure's own is measured against.

0.4 × max-normalised BM25 + 0.6 × 1 / (1 + distance), reranked by 0.75 score + 0.25 diversity,
dropping candidates whose mean similarity to those chosen is 0.7 or more.
"""

import re
from collections.abc import Sequence
from typing import Final, Self

import bm25s  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from dure.events.cards import Card
from dure.search.embedder import Embedder, Vectors

KEYWORD_WEIGHT: Final = 0.4
DIVERSITY_WEIGHT: Final = 0.25
DROP_FROM: Final = 0.7
POOL: Final = 20


class Reference:
    def __init__(self, cards: Sequence[Card], embedder: Embedder, vectors: Vectors) -> None:
        self._names = [card.name for card in cards]
        self._embedder = embedder
        self._vectors = vectors
        self._bm25 = bm25s.BM25(k1=1.2, b=0.75)
        self._bm25.index([_tokens(_text(card)) for card in cards], show_progress=False)

    @classmethod
    async def over(cls, cards: Sequence[Card], embedder: Embedder) -> Self:
        return cls(cards, embedder, await embedder.embed([_text(card) for card in cards]))

    async def search(self, text: str, limit: int, *, rerank: bool) -> list[str]:
        keywords = self._bm25.get_scores(_tokens(text))
        distance = 2 - 2 * self._vectors @ (await self._embedder.embed([text]))[0]
        scores = KEYWORD_WEIGHT * keywords / (keywords.max() or 1)
        scores += (1 - KEYWORD_WEIGHT) / (1 + distance)
        best = np.argsort(-scores, kind="stable")[: max(limit, POOL)].tolist()
        chosen = self._rerank(best, scores, limit) if rerank else best[:limit]
        return [self._names[at] for at in chosen]

    def _rerank(self, best: list[int], scores: NDArray[np.float32], limit: int) -> list[int]:
        chosen = best[:1]
        while len(chosen) < limit:
            similarity = (self._vectors[best] @ self._vectors[chosen].T).mean(axis=1)
            merits = {
                at: (1 - DIVERSITY_WEIGHT) * scores[at] + DIVERSITY_WEIGHT * (1 - like)
                for at, like in zip(best, similarity, strict=True)
                if at not in chosen and like < DROP_FROM
            }
            if not merits:
                break
            chosen.append(max(merits, key=merits.__getitem__))
        return chosen


def _text(card: Card) -> str:
    parts = [card.name, card.description, *card.tags, *card.examples]
    for skill in card.skills:
        parts += [skill.name, skill.description, *skill.tags, *skill.examples]
    return " ".join(parts)


def _tokens(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower()) or [text]
