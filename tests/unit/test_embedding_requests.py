import asyncio
import threading

import numpy as np

from dure.search import requests
from dure.search.requests import Requests


class Model:
    """A text's vector is its number. It works only while `free` is set."""

    def __init__(self):
        self.calls, self.busy, self.free = [], threading.Event(), threading.Event()
        self.free.set()

    def __call__(self, texts):
        self.calls.append(list(texts))
        self.busy.set()
        self.free.wait()
        return np.array([[float(text)] for text in texts], np.float32)


async def test_texts_that_wait_go_together_and_each_caller_gets_its_own():
    embedder = Requests(model := Model())
    model.free.clear()
    first = asyncio.create_task(embedder.embed(["1"], "shop"))
    await asyncio.to_thread(model.busy.wait)
    wanted = (["2", "1", "2"], ["9"], ["3", "2"])
    second, given_up, third = (asyncio.create_task(embedder.embed(it, "shop")) for it in wanted)
    await asyncio.sleep(0)
    given_up.cancel()
    await asyncio.wait([given_up])
    model.free.set()
    found = [vectors.ravel().tolist() for vectors in await asyncio.gather(first, second, third)]
    assert found == [[1], [2, 1, 2], [3, 2]]
    assert model.calls == [["1"], ["2", "3"]]


async def test_vectors_are_kept_for_one_principal_and_only_the_latest(monkeypatch):
    monkeypatch.setattr(requests, "KEPT", 2)
    embedder = Requests(model := Model())
    for text, principal in ("1a", "1b", "1a", "2a", "1a", "1b"):
        await embedder.embed([text], principal)
    assert model.calls == [["1"], ["1"], ["2"], ["1"]]
