"""Embeds what callers say on one thread, as many texts at once as are waiting.

Sixteen short texts take a third of the time together that they take apart, and classifier, planner
and learner all ask about the same words.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Final

import numpy as np

from dure.search.embedder import Vectors, vector_key

KEPT: Final = 4_096
AT_ONCE: Final = 64


class Requests:
    def __init__(self, embed: Callable[[Sequence[str]], Vectors]) -> None:
        self._embed = embed
        self._thread = ThreadPoolExecutor(1, "embedding")
        self._waiting: deque[dict[str, str]] = deque()
        self._kept: OrderedDict[str, Vectors] = OrderedDict()

    async def embed(self, texts: Sequence[str], principal: str) -> Vectors:
        """Vectors are kept for each principal, so no timing tells what another has asked."""
        keys = [vector_key(principal, text) for text in texts]
        self._waiting.append(wanted := dict(zip(keys, texts, strict=True)))
        try:
            return await asyncio.wrap_future(self._thread.submit(self._vectors, keys, dict(wanted)))
        except asyncio.CancelledError:
            wanted.clear()
            raise

    def _vectors(self, keys: list[str], wanted: dict[str, str]) -> Vectors:
        kept = self._kept
        while self._waiting and len(wanted) < AT_ONCE:
            wanted |= self._waiting.popleft()
        if missing := {key: text for key, text in wanted.items() if key not in kept}:
            made = self._embed(list(missing.values()))
            kept.update(zip(missing, map(np.copy, made), strict=True))
        for key in wanted:
            kept.move_to_end(key)
        vectors = np.stack([kept[key] for key in keys])
        while len(kept) > KEPT:
            kept.popitem(last=False)
        return vectors
