"""Runs services in this event loop. This is the one place that wires them together."""

import asyncio
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Final, Literal, get_args

import uvloop

from dure.bus import Lifecycle
from dure.settings import Settings
from dure.telemetry import observe

Service = Literal["classifier", "planner", "executor", "finalizer", "worker", "hub", "gateway"]
SERVICES: tuple[Service, ...] = get_args(Service)
_GC_THRESHOLDS: Final = (50_000, 20, 100)
"""Services allocate fast and make few cycles."""
_IDLE_THREADS_S: Final = 0.2


def run_process(
    label: str,
    names: Sequence[str],
    settings: Settings,
    agents: Sequence[Path],
    attend: Callable[[Lifecycle], AbstractAsyncContextManager[object]] = nullcontext,
) -> None:
    """Serves until SIGTERM or SIGINT, then drains. `attend` is entered around the serving."""

    async def run() -> None:
        life = Lifecycle()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, _stop, life, number)
        async with attend(life), observe(settings, label, life):
            await serve_all(names, settings, life, agents)

    _load(names)
    uvloop.run(run())
    _abandon_handlers()


def _load(names: Sequence[str]) -> None:
    """Modules live as long as the process, so the collector is kept from ever scanning them."""
    gc.disable()
    for name in names:
        _module(name)
    gc.freeze()
    gc.set_threshold(*_GC_THRESHOLDS)
    gc.enable()


def _abandon_handlers() -> None:
    """Python would wait for ever, at exit, for a sync handler that outlasted the drain."""
    deadline = time.monotonic() + _IDLE_THREADS_S
    for thread in threading.enumerate():
        if thread.name.startswith("agent-"):
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(0)


def _module(name: str) -> ModuleType:
    return import_module(f"dure.{name}.service")


def _stop(life: Lifecycle, number: int) -> None:
    """A second Ctrl-C does not wait for the drain."""
    if life.stopping.is_set() and number == signal.SIGINT:
        os._exit(128 + number)
    life.stopping.set()


async def serve_all(
    names: Sequence[str], settings: Settings, life: Lifecycle, agents: Sequence[Path] = ()
) -> None:
    """`life` is ready once they all are. If one fails, the others are cancelled."""
    lives = {name: Lifecycle() for name in names}
    async with asyncio.TaskGroup() as group:
        tasks = {
            name: group.create_task(_serve(name, settings, lives[name], agents)) for name in names
        }
        announcing = group.create_task(_announce(list(lives.values()), life))
        await life.stopping.wait()
        announcing.cancel()
        for name, task in tasks.items():
            if not lives[name].ready.is_set():  # It may be waiting for NATS, and holds no work.
                task.cancel()
        # Workers go first: draining needs the executor for receipts and the gateway for files.
        if "worker" in tasks:
            lives["worker"].stopping.set()
            await asyncio.wait([tasks["worker"]])
        for each in lives.values():
            each.stopping.set()


def _serve(
    name: str, settings: Settings, life: Lifecycle, agents: Sequence[Path]
) -> Coroutine[Any, Any, None]:
    serve = _module(name).serve
    serving: Coroutine[Any, Any, None] = (
        serve(settings, life, agents) if name == "worker" else serve(settings, life)
    )
    return serving


async def _announce(parts: Sequence[Lifecycle], whole: Lifecycle) -> None:
    for part in parts:
        await part.ready.wait()
    whole.ready.set()
