"""A sentence model that runs in this process, on one core."""

import asyncio
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Final

import msgspec
import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import Tokenizer, Truncation

from dure.search.download import ModelFiles
from dure.search.embedder import Vectors, unit
from dure.search.requests import Requests

TOKENS_MAX: Final = 256
BATCH: Final = 16
PADDING_TOKENS_MAX: Final = 4
WORDS_OF_A_KNOWN_SCRIPT: Final = 1_000


class LocalModel:
    def __init__(self, name: str, files: ModelFiles) -> None:
        self.name = name
        spec = Tokenizer.from_file(str(files.tokenizer))
        spec.truncation = Truncation(max_length=TOKENS_MAX)
        self._tokenizer = spec.compile()
        self._scripts = _known_scripts(files.tokenizer)
        self._session = _session(files.weights)
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._requests = Requests(self._embed)

    async def embed(self, texts: Sequence[str], principal: str | None = None) -> Vectors:
        if principal is None:
            return await asyncio.to_thread(self._embed, texts)
        return await self._requests.embed(texts, principal)

    def reads(self, text: str) -> float:
        scripts = list(map(_script, filter(str.isalpha, text)))
        return sum(script in self._scripts for script in scripts) / len(scripts) if scripts else 1.0

    async def aclose(self) -> None:
        """It holds nothing but memory."""

    def _embed(self, texts: Sequence[str]) -> Vectors:
        """Texts of like length run together, as padding costs as much as words."""
        tokens = [self._tokenizer.encode(text, padding=None).ids for text in texts]
        batches: list[list[int]] = []
        for at in sorted(range(len(texts)), key=lambda at: len(tokens[at])):
            last = batches[-1] if batches else []
            if (
                0 < len(last) < BATCH
                and len(tokens[at]) - len(tokens[last[0]]) <= PADDING_TOKENS_MAX
            ):
                last.append(at)
            else:
                batches.append([at])
        vectors = np.concatenate([self._run([tokens[at] for at in batch]) for batch in batches])
        return vectors[np.argsort([at for batch in batches for at in batch])]

    def _run(self, tokens: list[list[int]]) -> Vectors:
        ids = np.zeros((len(tokens), max(map(len, tokens))), np.int64)
        mask = np.zeros_like(ids)
        for row, some in enumerate(tokens):
            ids[row, : len(some)] = some
            mask[row, : len(some)] = 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        return unit(np.einsum("bt,btd->bd", mask.astype(np.float32), states))


def _session(weights: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])


@lru_cache(maxsize=16_384)
def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def _known_scripts(tokenizer_file: Path) -> frozenset[str]:
    """The scripts in which the vocabulary has words, and not just single letters."""
    vocabulary = msgspec.json.decode(tokenizer_file.read_bytes())["model"]["vocab"]
    pieces = (entry if isinstance(entry, str) else entry[0] for entry in vocabulary)
    counts = Counter(_script(piece[-1]) for piece in pieces if len(piece.lstrip("#▁")) > 1)
    return frozenset(name for name, count in counts.items() if count >= WORDS_OF_A_KNOWN_SCRIPT)
