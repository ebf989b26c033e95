"""Sentence embeddings, from a local ONNX model or an OpenAI-compatible endpoint."""

import asyncio
import threading
from collections.abc import Sequence
from hashlib import sha256
from typing import Protocol
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from dure.events.base import encode
from dure.events.errors import Unavailable
from dure.outbound import reason_of
from dure.search.download import ModelFiles, find_model
from dure.settings import Settings

Vectors = NDArray[np.float32]
_loaded: "WeakValueDictionary[tuple[str, ModelFiles], Embedder]" = WeakValueDictionary()
"""The services of one process share a model."""
_loading = threading.Lock()


class Embedder(Protocol):
    name: str
    """Vectors can be compared only if they came from embedders of one name."""

    async def embed(self, texts: Sequence[str], principal: str | None = None) -> Vectors:
        """One unit vector a row, for at least one text. Raises `Unavailable`.

        Name the principal for words of a request, which may then be batched and remembered.
        """

    def reads(self, text: str) -> float:
        """The share of the text that is in a script the model knows."""

    async def aclose(self) -> None: ...


def unit(vectors: Vectors) -> Vectors:
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return np.asarray(vectors / lengths, np.float32)


def vector_key(model: str, *texts: str) -> str:
    return sha256(encode((model, *texts))).hexdigest()[:32]


async def load_embedder(settings: Settings) -> Embedder:
    """Raises `Unavailable`, with the reason, if the settings lead to no model."""
    if settings.embedding_model == "none":
        raise Unavailable("embedding_model is set to none.")
    if settings.embedding_url:
        from dure.search.endpoint import Endpoint  # Its client is slow to import.

        return Endpoint(settings.embedding_url, settings.embedding_model, settings.embedding_key)
    model = settings.embedding_model
    try:
        return await asyncio.to_thread(_load_local, model, await find_model(model))
    except Exception as error:  # The libraries involved share no narrower base class.
        reason = reason_of(error).partition("\n")[0]
        raise Unavailable(
            f"the model {model!r} could not be loaded ({reason}). Set embedding_model to a "
            "folder with model.onnx and tokenizer.json, or set embedding_url."
        ) from error


def _load_local(model: str, files: ModelFiles) -> Embedder:
    from dure.search.onnx import LocalModel  # Slow to import, so not on the event loop.

    with _loading:
        if (loaded := _loaded.get((model, files))) is None:
            loaded = _loaded[model, files] = LocalModel(model, files)
    return loaded
