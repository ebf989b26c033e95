"""A sentence model that runs in this process, on one core."""

import asyncio
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Final

import huggingface_hub
import msgspec
import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import Tokenizer, Truncation

from dure.events.errors import Unavailable
from dure.search.embedder import Vectors, unit

TOKENS_MAX: Final = 256
BATCH: Final = 16
PADDING_TOKENS_MAX: Final = 4
PROBE_TIMEOUT_S: Final = 3.0
WORDS_OF_A_KNOWN_SCRIPT: Final = 1_000
MODEL_FILES: Final = ("onnx/model.onnx", "model.onnx")


class LocalModel:
    def __init__(self, model: str) -> None:
        self.name = model
        try:
            weights, vocabulary = _files(model)
            spec = Tokenizer.from_file(str(vocabulary))
            spec.truncation = Truncation(max_length=TOKENS_MAX)
            self._tokenizer = spec.compile()
            self._scripts = _known_scripts(vocabulary)
            self._session = _session(weights)
        except Exception as error:  # The three libraries share no narrower base class.
            reason = str(error).partition("\n")[0] or type(error).__name__
            raise Unavailable(
                f"the model {model!r} could not be loaded ({reason}). Set embedding_model to a "
                "folder with model.onnx and tokenizer.json, or set embedding_url."
            ) from error
        self._inputs = [given.name for given in self._session.get_inputs()]

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return await asyncio.to_thread(self._embed, texts)

    def reads(self, text: str) -> float:
        scripts = [_script(letter) for letter in text if letter.isalpha()]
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


def _files(model: str) -> tuple[Path, Path]:
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return _download(model, MODEL_FILES[0]), _download(model, "tokenizer.json")
    found = (folder / name for name in MODEL_FILES if (folder / name).exists())
    return next(found, folder / MODEL_FILES[-1]), folder / "tokenizer.json"


def _download(model: str, file: str) -> Path:
    cached = huggingface_hub.try_to_load_from_cache(model, file)
    if isinstance(cached, str):
        return Path(cached)
    # A download retries for minutes when there is no network. This call fails at once.
    url = huggingface_hub.hf_hub_url(model, file)
    huggingface_hub.get_hf_file_metadata(url, timeout=PROBE_TIMEOUT_S)
    return Path(huggingface_hub.hf_hub_download(model, file))


@lru_cache(maxsize=16_384)
def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def _known_scripts(tokenizer_file: Path) -> frozenset[str]:
    """The scripts in which the vocabulary has words, and not just single letters."""
    vocabulary = msgspec.json.decode(tokenizer_file.read_bytes())["model"]["vocab"]
    pieces = (entry if isinstance(entry, str) else entry[0] for entry in vocabulary)
    counts = Counter(_script(piece[-1]) for piece in pieces if len(piece.lstrip("#▁")) > 1)
    return frozenset(name for name, count in counts.items() if count >= WORDS_OF_A_KNOWN_SCRIPT)
