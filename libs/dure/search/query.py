"""A request as search reads it: as a whole, and clause by clause."""

import asyncio
from dataclasses import dataclass
from typing import Final

import numpy as np

from dure.events.errors import Unavailable
from dure.search.embedder import Embedder, Vectors, unit
from dure.search.text import clauses, terms

END_CHARS: Final = 1_000
END_CLAUSES: Final = 8
"""A long request is read at its two ends, where the instruction around a pasted text is."""
EMBED_TIMEOUT_S: Final = 5.0
READABLE: Final = 0.5
"""The share of a text that the model must know the script of for its vector to mean anything."""


@dataclass(frozen=True, slots=True)
class Query:
    terms: list[frozenset[str]]
    """Of the whole request, and then of each clause if there are several."""
    vectors: Vectors | None = None
    """One row for each of `terms`."""
    reason: str | None = None
    """Why it has no vectors, although there is a model."""


async def read_query(text: str, embedder: Embedder | None, principal: str) -> Query:
    if len(text) > 2 * END_CHARS:
        text = f"{text[:END_CHARS]}\n{text[-END_CHARS:]}"
    parts = clauses(text)
    if len(parts) > 2 * END_CLAUSES:
        parts = parts[:END_CLAUSES] + parts[-END_CLAUSES:]
    found = [frozenset(terms(part)) for part in parts]
    if len(parts) > 1:
        found.insert(0, frozenset[str]().union(*found))
    if embedder is None or not text.strip():
        return Query(found)
    if embedder.reads(text) < READABLE:
        reason = "the model does not know this script. Set embedding_model to a multilingual one."
        return Query(found, reason=reason)
    try:
        async with asyncio.timeout(EMBED_TIMEOUT_S):
            vectors = await embedder.embed(parts, principal)
    except TimeoutError:
        return Query(found, reason=f"embedding the text took more than {EMBED_TIMEOUT_S:g} s.")
    except Unavailable as error:
        return Query(found, reason=str(error))
    if len(parts) > 1:
        # The clauses' mean stands for the whole, so that no word goes through the model twice.
        whole = unit(np.array([len(part) for part in parts], np.float32) @ vectors)
        vectors = np.vstack([whole, vectors])
    return Query(found, vectors)
