"""Remote A2A agents for tests: in the test's event loop, or as processes of either SDK."""

import fcntl
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from dure.events.facts import CheckpointSaved
from dure.store.db import open_store
from dure.store.runs import read_journal
from tests.support.asgi import serving
from tests.support.servers import Process, free_port
from tests.support.waiting import until

SCRIPT = Path(__file__).with_name("a2a_remote.py")
OLD_SDK = "a2a-sdk[http-server]>=0.3.20,<0.4"


def remote_agent(port=None, **options):
    from tests.support.a2a_remote import application

    return serving(lambda url: application(url, **options), port)


async def task_recorded(settings, run):
    """Returns once the run's journal has the id of the remote task."""
    async with open_store(settings) as store:

        async def recorded():
            facts = await read_journal(store, run.id)
            saved = [fact.checkpoint for fact in facts if type(fact) is CheckpointSaved]
            return any(checkpoint.output.get("task_id") for checkpoint in saved)

        await until(recorded)


def old_python(cache):
    """An interpreter with a2a-sdk 0.3, which cannot share an environment with 1.x."""
    folder = cache.mkdir("a2a-sdk-0.3")
    python, built = folder / "env" / "bin" / "python", folder / "built"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Test processes share the cache.
        if not (built.exists() and python.exists()):
            _install_old_sdk(folder / "env", python)
            built.touch()
    return python


def _install_old_sdk(environment, python):
    with tempfile.TemporaryDirectory() as outside_the_project:
        for command in (
            ["venv", "--clear", "--python", sys.executable, environment],
            ["pip", "install", "--compile-bytecode", "--python", python, OLD_SDK, "uvicorn"],
        ):
            subprocess.run(["uv", "--quiet", *command], check=True, cwd=outside_the_project)


class RemoteProcess(Process):
    def __init__(self, python, log_file):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        # -P keeps the support modules' names from hiding the SDK's.
        super().__init__([python, "-P", SCRIPT, port], log_file)

    async def __aenter__(self):
        self.spawn()
        self._http = httpx.AsyncClient(base_url=self.url, timeout=60, trust_env=False)
        return self

    async def __aexit__(self, *_):
        self.kill()
        await self._http.aclose()

    async def seen(self):
        """None until it listens."""
        assert self.alive, self.log
        try:
            return (await self._http.get("/seen")).json()
        except httpx.TransportError:
            return None

    async def holds(self, count):
        async def reached():
            return (seen := await self.seen()) and seen["holding"] >= count

        await until(reached, 150)

    async def release(self):
        await self._http.post("/release")
