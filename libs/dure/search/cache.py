"""Keeps embeddings on disk, so that commands which search without a hub rerun quickly."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dure.search.embedder import Embedder, Vectors, vector_key


class CachedEmbedder:
    def __init__(self, embedder: Embedder, path: Path) -> None:
        self.name = embedder.name
        self._embedder = embedder
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60)
        self._db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL)"
        )

    async def embed(self, texts: Sequence[str], principal: str | None = None) -> Vectors:
        keys = [vector_key(self.name, text) for text in texts]
        query = "SELECT key, vector FROM vectors WHERE key = ?"
        kept = dict(row for key in keys for row in self._db.execute(query, (key,)))
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in kept}
        if missing:
            vectors = await self._embedder.embed(list(missing.values()))
            made = {key: vector.tobytes() for key, vector in zip(missing, vectors, strict=True)}
            with self._db:
                self._db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", made.items())
            kept |= made
        return np.frombuffer(b"".join(kept[key] for key in keys), np.float32).reshape(len(keys), -1)

    def reads(self, text: str) -> float:
        return self._embedder.reads(text)

    async def aclose(self) -> None:
        self._db.close()
        await self._embedder.aclose()
