"""Keeps embeddings, so that no text is embedded twice."""

import sqlite3
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Protocol

import numpy as np

from dure.search.embedder import Embedder, Vectors


class Shelf(Protocol):
    """Where vectors are kept, as bytes by key."""

    async def load(self, keys: Sequence[str]) -> dict[str, bytes]: ...

    async def save(self, vectors: Mapping[str, bytes]) -> None: ...


def vector_key(model: str, text: str) -> str:
    return sha256(f"{model}\n{text}".encode(errors="replace")).hexdigest()[:32]


class CachedEmbedder:
    def __init__(self, embedder: Embedder, shelf: Shelf) -> None:
        self.name = embedder.name
        self._embedder = embedder
        self._shelf = shelf

    async def embed(self, texts: Sequence[str]) -> Vectors:
        keys = [vector_key(self.name, text) for text in texts]
        kept = await self._shelf.load(keys)
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in kept}
        if missing:
            vectors = await self._embedder.embed(list(missing.values()))
            made = {key: vector.tobytes() for key, vector in zip(missing, vectors, strict=True)}
            await self._shelf.save(made)
            kept |= made
        return np.frombuffer(b"".join(kept[key] for key in keys), np.float32).reshape(len(keys), -1)

    def reads(self, text: str) -> float:
        return self._embedder.reads(text)

    async def aclose(self) -> None:
        await self._embedder.aclose()


class DiskShelf:
    """For commands that search without a hub. It blocks while it reads and writes."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60)
        self._db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
            "CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL)"
        )

    async def load(self, keys: Sequence[str]) -> dict[str, bytes]:
        query = "SELECT key, vector FROM vectors WHERE key = ?"
        return dict(row for key in keys for row in self._db.execute(query, (key,)))

    async def save(self, vectors: Mapping[str, bytes]) -> None:
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())

    def close(self) -> None:
        self._db.close()
