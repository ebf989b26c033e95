"""Builds an LLM agent from its definition."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from dure.events.cards import Card
from dure.events.errors import Invalid
from dure.llm import Model, model_for
from dure.sdk import Agent, Output, Task
from dure.settings import Settings
from dure.worker.llm.builtin import builtin_tools
from dure.worker.llm.delegation import delegation_tools
from dure.worker.llm.functions import python_tools
from dure.worker.llm.loop import Loop, resumed_state
from dure.worker.llm.servers import mcp_tools
from dure.worker.llm.spec import LlmSpec
from dure.worker.llm.tools import Pause, Toolbox, Usable


@asynccontextmanager
async def open_agent(
    card: Card, spec: LlmSpec, settings: Settings, folder: Path
) -> AsyncIterator[Agent]:
    functions: list[Usable] = []
    for source in spec.tools:
        if source.python:
            functions += await asyncio.to_thread(python_tools, source, folder)
    servers = [source for source in spec.tools if source.mcp]
    # In threads, because loading a large library would hold up other agents' steps.
    model = await asyncio.to_thread(model_for, settings, "worker", spec.model)
    if model is None:
        raise Invalid(f"{card.name!r} needs a model. Set DURE_MODEL and DURE_MODEL_URL.")

    users = _LastCloses(model)

    async def handle(task: Task) -> Output | Pause:
        state = resumed_state(task)
        async with users, mcp_tools(servers, folder) as remote:
            toolbox = _toolbox(card, spec, task, [*functions, *remote])
            return await Loop(task, state, spec, model, toolbox).run()

    async with users:
        yield Agent(card, handle, resumable=True)


class _LastCloses:
    """The steps of an agent that was replaced or removed run on to their end, with its model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._users = 0

    async def __aenter__(self) -> None:
        self._users += 1

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            await self._model.aclose()


def _toolbox(card: Card, spec: LlmSpec, task: Task, own: list[Usable]) -> Toolbox:
    """The agent's own tool of a name takes the place of a built-in one."""
    toolbox = Toolbox()
    toolbox.add(replace(tool, repeatable=tool.repeatable or card.repeatable) for tool in own)
    given = list(builtin_tools(spec, card, task))
    if "delegation" in spec.builtin:
        given += delegation_tools(card, task)
    toolbox.add(tool for tool in given if tool.tool.name not in toolbox.by_name)
    return toolbox
