"""A tool as the loop sees it, whether it is an MCP server's, a function or built in."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Final

from dure.events.errors import Invalid, suggest
from dure.llm import Tool
from dure.sdk import Ask, Handoff, Task, Wait
from dure.worker.llm.spec import ToolSource
from dure.worker.llm.state import State

_NAME_CHARS: Final = 64

Pause = Ask | Wait | Handoff


@dataclass(frozen=True)
class Invocation:
    id: str
    key: str
    """Names the call within its step, and stays the same if the call is made again."""
    arguments: dict[str, Any]
    task: Task
    state: State


Run = Callable[[Invocation], Awaitable[str | Pause]]


class NoAnswer(Exception):
    """A call was made, and whether it had its effect is not known."""


class Disconnected(NoAnswer):
    """Nor can any further call be made on this connection."""


@dataclass(frozen=True)
class Usable:
    """`run` raises `Invalid` with what the model is to hear of a failure."""

    tool: Tool
    run: Run
    repeatable: bool = True
    approval: bool = False
    timeout_s: float | None = None


@dataclass
class Toolbox:
    by_name: dict[str, Usable] = field(default_factory=dict)

    def add(self, usables: Iterable[Usable]) -> None:
        for usable in usables:
            if self.by_name.setdefault(usable.tool.name, usable) is not usable:
                name = usable.tool.name
                raise Invalid(f"Two tools are named {name!r}. Give one's source a `prefix`.")

    @property
    def shown(self) -> list[Tool]:
        return [usable.tool for usable in self.by_name.values()]

    def find(self, name: str) -> Usable:
        if name not in self.by_name:
            raise Invalid(f"There is no tool {name!r}. {suggest(name, self.by_name)}")
        return self.by_name[name]


def allowed(source: ToolSource, offered: Collection[str], origin: str) -> list[str]:
    """A name that matches nothing is refused: a slip under `approval` would switch it off."""
    for key in ("allow", "repeatable", "approval"):
        for glob in getattr(source, key):
            if not any(fnmatchcase(name, glob) for name in offered):
                raise Invalid(
                    f"{origin} has no tool {glob!r} for `{key}`. {suggest(glob, offered)}"
                )
    return [name for name in offered if _matches(name, source.allow)]


def _matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def governed(source: ToolSource, tool: Tool, run: Run) -> Usable:
    """A tool under its source's rules, and with a name that endpoints accept."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", source.prefix + tool.name)[:_NAME_CHARS]
    return Usable(
        Tool(name, tool.description, tool.parameters),
        run,
        repeatable=_matches(tool.name, source.repeatable),
        approval=_matches(tool.name, source.approval),
        timeout_s=source.timeout_s,
    )
