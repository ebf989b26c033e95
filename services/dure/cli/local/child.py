"""The process in which `dure up` runs some of the services."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Final

import msgspec

from dure.bus import Lifecycle
from dure.bus.lifecycle import background
from dure.cli.failures import exit_code_of
from dure.cli.services import run_process
from dure.settings import Settings

_ORPHAN_DRAIN_S: Final = 1.0


def main(names: list[str]) -> None:
    # Agents' own subprocesses must not inherit the line to the supervisor, or its lock.
    line = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    orders = line.makefile("rb").readline()
    settings, agents, lock = msgspec.json.decode(orders, type=tuple[Settings, list[str], int])
    os.set_inheritable(lock, False)
    threading.Thread(target=_end_with_supervisor, args=[line], daemon=True).start()
    run_process(names[0], names, settings, list(map(Path, agents)), partial(_reporting, line))


def _end_with_supervisor(line: socket.socket) -> None:
    """In a thread, so that it works while an agent blocks the event loop."""
    with suppress(OSError):
        line.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_ORPHAN_DRAIN_S)
    os.killpg(0, signal.SIGKILL)


@asynccontextmanager
async def _reporting(line: socket.socket, life: Lifecycle) -> AsyncIterator[None]:
    async def report() -> None:
        await life.ready.wait()
        with suppress(OSError):
            line.sendall(b"ready\n")

    async with background(report()):
        yield


if __name__ == "__main__":
    sys.exit(exit_code_of(lambda: main(sys.argv[1:])))
