"""Services and commands as processes of their own."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import msgspec

from dure.settings import Settings
from tests.support.servers import Process, free_port
from tests.support.waiting import until

DURE = [sys.executable, "-m", "dure.cli"]


def environment(settings=None, **extra):
    """This process's environment, with `settings` in place of the developer's own."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("DURE_", "OTEL_"))}
    defaults = Settings()
    for name, value in msgspec.structs.asdict(settings or defaults).items():
        if value != getattr(defaults, name):
            kept[f"DURE_{name.upper()}"] = str(value)
    return kept | {name: str(value) for name, value in extra.items()}


async def dure(settings, *arguments, stdin="", cwd=None, **extra):
    """Runs a command with no terminal, and returns its `subprocess.CompletedProcess`."""
    return await asyncio.to_thread(
        subprocess.run,
        [*DURE, *map(str, arguments)],
        input=stdin,
        env=environment(settings, **extra),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=150,
        check=False,
    )


class Replica(Process):
    """One `dure serve`. It keeps its `port` over restarts."""

    def __init__(self, name, port, arguments, log_file, env):
        self.name = name
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        super().__init__([*DURE, "serve", name, "--port", port, *arguments], log_file, env=env)

    def answers(self):
        probe = HTTPConnection("127.0.0.1", self.port, timeout=2)
        try:
            with suppress(OSError, HTTPException):
                probe.request("GET", "/readyz")
                return probe.getresponse().status == 200
            return False
        finally:
            probe.close()

    async def ready(self):
        await until(lambda: asyncio.to_thread(self.is_ready), 150)

    async def start(self):
        self.spawn()
        await self.ready()

    async def restart(self):
        """`kill -9` if it is still running, then a new start."""
        self.kill()
        await self.start()


class Processes:
    """`async with Processes(settings) as processes: await processes.start("executor", "hub")`.

    Name a service twice for two replicas. `processes["executor"]` is its first `Replica`, with
    `kill`, `pause`, `resume`, `terminate`, `restart` and `log`. Keyword arguments are added to
    the environment. The first gateway listens at `settings.url`.
    """

    def __init__(self, settings, agents=(), **extra):
        self.settings = settings
        self.all = []
        self._agents = agents
        self._extra = extra
        self._logs = Path(settings.data_dir, "logs")

    async def __aenter__(self):
        self._logs.mkdir(parents=True, exist_ok=True)
        return self

    async def __aexit__(self, failure, *_):
        for replica in self.all:
            replica.kill()
            if failure:
                print(f"--- {replica.log_file}\n{replica.log[-3000:]}", file=sys.stderr)

    def __getitem__(self, name):
        return self.replicas(name)[0]

    def replicas(self, name):
        return [replica for replica in self.all if replica.name == name]

    async def start(self, *names, agents=None, **extra):
        """With no names, every service. Returns the new replicas once they are ready."""
        from dure.cli.services import SERVICES

        started = [self.spawn(name, agents, **extra) for name in names or SERVICES]
        for replica in started:
            await replica.ready()
        return started

    def spawn(self, name, agents=None, **extra):
        number = len(self.replicas(name))
        port = (name == "gateway" and number == 0 and self.settings.port) or free_port()
        paths = (self._agents if agents is None else agents) if name == "worker" else ()
        arguments = [part for path in paths for part in ("--agents", path)]
        env = environment(self.settings, **self._extra | extra)
        replica = Replica(name, port, arguments, self._logs / f"{name}-{number}.log", env)
        replica.spawn()
        self.all.append(replica)
        return replica
