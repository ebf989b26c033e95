"""Runs services in this event loop. This is the one place that wires them together."""

import asyncio
from collections.abc import Coroutine, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args

from dure.bus import Lifecycle
from dure.settings import Settings

Service = Literal["classifier", "planner", "executor", "finalizer", "worker", "hub", "gateway"]
SERVICES: tuple[Service, ...] = get_args(Service)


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
        # Workers go first: draining needs the executor for receipts and the gateway for files.
        if "worker" in tasks:
            lives["worker"].stopping.set()
            await asyncio.wait([tasks["worker"]])
        for each in lives.values():
            each.stopping.set()


def _serve(
    name: str, settings: Settings, life: Lifecycle, agents: Sequence[Path]
) -> Coroutine[Any, Any, None]:
    serve = import_module(f"dure.{name}.service").serve
    serving: Coroutine[Any, Any, None] = (
        serve(settings, life, agents) if name == "worker" else serve(settings, life)
    )
    return serving


async def _announce(parts: Sequence[Lifecycle], whole: Lifecycle) -> None:
    for part in parts:
        await part.ready.wait()
    whole.ready.set()
