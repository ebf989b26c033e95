"""BM25 over documents that come and go one at a time, which the BM25 libraries do not allow."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray

K1: Final = 1.2
B: Final = 0.75


class Keywords:
    """Documents are numbered by slot, from zero."""

    def __init__(self) -> None:
        self._postings: dict[str, dict[int, int]] = {}
        self._documents: dict[int, Counter[str]] = {}
        self._lengths = np.zeros(16, np.float32)
        self._total_length = 0
        self._weights: dict[str, tuple[NDArray[np.intp], NDArray[np.float32]]] = {}

    def add(self, slot: int, terms: Sequence[str]) -> None:
        if slot >= len(self._lengths):
            self._lengths = np.pad(self._lengths, (0, slot))
        self._lengths[slot] = len(terms)
        self._total_length += len(terms)
        self._documents[slot] = Counter(terms)
        for term, count in self._documents[slot].items():
            self._postings.setdefault(term, {})[slot] = count
        self._weights.clear()

    def remove(self, slot: int) -> None:
        document = self._documents.pop(slot)
        self._total_length -= document.total()
        for term in document:
            del self._postings[term][slot]
            if not self._postings[term]:
                del self._postings[term]
        self._weights.clear()

    def idf(self, term: str, documents_min: int = 0) -> float:
        having = len(self._postings.get(term, ()))
        lacking = max(len(self._documents), documents_min) - having
        return math.log(1 + (lacking + 0.5) / (having + 0.5))

    def shared(self, slot: int, terms: frozenset[str]) -> frozenset[str]:
        return frozenset(self._documents[slot].keys() & terms)

    def cosine(self, slot: int, weights: Mapping[str, float]) -> float:
        """Between a document's term counts and a query's weights. Unlike BM25, from 0 to 1."""
        document = self._documents[slot]
        product = sum(document[term] * weights[term] for term in document.keys() & weights.keys())
        return product and product / math.hypot(*document.values()) / math.hypot(*weights.values())

    def scores(self, terms: Iterable[str], slots: int) -> NDArray[np.float32]:
        scores = np.zeros(slots, np.float32)
        for term in sorted(terms):  # In one order, so that sums round alike in every process.
            if term in self._postings:
                having, weights = self._weights.get(term) or self._weigh(term)
                scores[having] += weights
        return scores

    def _weigh(self, term: str) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        posting = self._postings[term]
        having = np.fromiter(posting, np.intp, len(posting))
        counts = np.fromiter(posting.values(), np.float32, len(posting))
        lengths = self._lengths[having] * len(self._documents) / self._total_length
        weights = self.idf(term) * counts * (K1 + 1) / (counts + K1 * (1 - B + B * lengths))
        self._weights[term] = having, weights.astype(np.float32)
        return self._weights[term]
