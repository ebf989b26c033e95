"""Finds a model's files: in a folder, in the Hugging Face cache, or by downloading them."""

import asyncio
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Final, NamedTuple

PROBE_TIMEOUT_S: Final = 3.0


class ModelFiles(NamedTuple):
    weights: Path
    tokenizer: Path


async def find_model(model: str) -> ModelFiles:
    folder = Path(model).expanduser()
    if folder.is_dir():
        inner = folder / "onnx" if (folder / "onnx").is_dir() else folder
        return ModelFiles(inner / "model.onnx", folder / "tokenizer.json")
    # A daemon thread, as the loop's own threads would hold up an exit until the download ends.
    result: Future[ModelFiles] = Future()
    result.set_running_or_notify_cancel()
    threading.Thread(target=_fetch, args=(model, result), daemon=True).start()
    return await asyncio.wrap_future(result)


def _fetch(model: str, result: Future[ModelFiles]) -> None:
    try:
        files = ModelFiles(_download(model, "onnx/model.onnx"), _download(model, "tokenizer.json"))
    except Exception as error:
        result.set_exception(error)
    else:
        result.set_result(files)


def _download(model: str, file: str) -> Path:
    import huggingface_hub as hub  # Slow to import, so not on the event loop.

    cached = hub.try_to_load_from_cache(model, file)
    if isinstance(cached, str):
        return Path(cached)
    # A download retries for minutes when there is no network. This call fails at once.
    hub.get_hf_file_metadata(hub.hf_hub_url(model, file), timeout=PROBE_TIMEOUT_S)
    return Path(hub.hf_hub_download(model, file))
