"""The process in which `dure up` runs some of the services."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Final

import msgspec

from dure.bus import Lifecycle
from dure.bus.lifecycle import background
from dure.cli.failures import exit_code_of
from dure.cli.local.counts import Gathering, offering
from dure.cli.local.orders import Orders
from dure.cli.services import run_process
from dure.telemetry import metrics

_ORPHAN_DRAIN_S: Final = 1.0


def main(names: list[str]) -> None:
    # Agents' own subprocesses must not inherit the line to the supervisor, or its lock.
    line = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    orders = msgspec.json.decode(line.makefile("rb").readline(), type=Orders)
    for descriptor in (orders.lock, orders.listener):
        if descriptor is not None:
            os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with_supervisor, args=[line], daemon=True).start()
    agents = list(map(Path, orders.agents))
    run_process(names[0], names, orders.settings, agents, partial(_reporting, line, orders))


def _end_with_supervisor(line: socket.socket) -> None:
    """In a thread, so that it works while an agent blocks the event loop."""
    with suppress(OSError):
        line.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_ORPHAN_DRAIN_S)
    os.killpg(0, signal.SIGKILL)


@asynccontextmanager
async def _reporting(line: socket.socket, orders: Orders, life: Lifecycle) -> AsyncIterator[None]:
    async def report() -> None:
        await life.ready.wait()
        with suppress(OSError):
            line.sendall(b"ready\n")

    async with AsyncExitStack() as stack:
        if orders.listener is None:
            stack.enter_context(metrics.reading("others", Gathering(orders.ports).read))
        else:
            await stack.enter_async_context(offering(socket.socket(fileno=orders.listener)))
        await stack.enter_async_context(background(report()))
        yield


if __name__ == "__main__":
    sys.exit(exit_code_of(lambda: main(sys.argv[1:])))
