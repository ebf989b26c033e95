"""Embeddings from an OpenAI-compatible endpoint."""

from collections.abc import Sequence
from typing import Final

import httpx
import msgspec
import numpy as np

from dure.events.base import encode
from dure.events.errors import Unavailable
from dure.outbound import reason_of
from dure.search.embedder import Vectors, unit

BATCH: Final = 64
TIMEOUT_S: Final = 30.0


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


class Endpoint:
    def __init__(self, url: str, model: str, key: str | None) -> None:
        self.name = model
        self._url = url.rstrip("/").removesuffix("/embeddings") + "/embeddings"
        headers = {"Content-Type": "application/json"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        self._http = httpx.AsyncClient(headers=headers, timeout=TIMEOUT_S)

    async def embed(self, texts: Sequence[str], principal: str | None = None) -> Vectors:
        rows: list[list[float]] = []
        try:
            for start in range(0, len(texts), BATCH):
                rows += await self._call(texts[start : start + BATCH])
            return unit(np.array(rows, np.float32))
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise Unavailable(
                f"the embeddings endpoint failed ({reason_of(error)}). "
                "Check embedding_url, embedding_model and embedding_key."
            ) from error

    async def _call(self, texts: Sequence[str]) -> list[list[float]]:
        body = encode({"model": self.name, "input": list(texts)})
        response = await self._http.post(self._url, content=body)
        if not response.is_success:
            raise ValueError(f"HTTP {response.status_code}")
        data = msgspec.json.decode(response.content, type=_Embeddings).data
        if len(data) != len(texts):
            raise ValueError(f"{len(data)} embeddings for {len(texts)} texts")
        return [item.embedding for item in sorted(data, key=lambda item: item.index)]

    def reads(self, text: str) -> float:
        return 1.0

    async def aclose(self) -> None:
        await self._http.aclose()
