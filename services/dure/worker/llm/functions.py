"""Python functions as tools. The signature gives the schema, and the docstring the description."""

import asyncio
import importlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

import msgspec

from dure.events.base import as_text
from dure.events.errors import Invalid
from dure.events.strict import convert
from dure.llm import Tool
from dure.sdk import Fail, OutcomeUnknown, RetryLater, Task
from dure.worker.llm.spec import ToolSource
from dure.worker.llm.tools import Invocation, Usable, allowed, governed


class Signature:
    """A parameter annotated `Task` or `Invocation` is filled in, and the model never sees it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        hints = get_type_hints(function, include_extras=True)
        self._filled = {
            name: hint
            for name, hint in hints.items()
            if name != "return" and hint in (Task, Invocation)
        }
        fields: list[Any] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{parameter} cannot be given by name")
            if name not in self._filled:
                default = () if parameter.default is parameter.empty else (parameter.default,)
                fields.append((name, hints.get(name, Any), *default))
        self._kind = msgspec.defstruct("ToolArguments", fields, kw_only=True)
        _, definitions = msgspec.json.schema_components([self._kind])
        schema = definitions.pop("ToolArguments")
        del schema["title"]
        schema |= {"$defs": definitions} if definitions else {}
        self.tool = Tool(function.__name__, inspect.getdoc(function) or "", schema)

    def keywords(self, call: Invocation) -> dict[str, Any]:
        given = msgspec.structs.asdict(convert(call.arguments, self._kind, lax=True))
        return given | {
            name: call.task if hint is Task else call for name, hint in self._filled.items()
        }


def python_tools(source: ToolSource, folder: Path) -> list[Usable]:
    """Only functions that the module itself defines: a glob must not reach what it imports."""
    module = _imported((source.python or "").removesuffix(".py"), folder)
    functions = {
        name: function
        for name, function in inspect.getmembers(module, inspect.isroutine)
        if name in source.allow or (name[0] != "_" and inspect.getmodule(function) is module)
    }
    names = allowed(source, functions, f"The module {source.python!r}")
    return [_python_tool(source, name, functions[name]) for name in names]


def _imported(name: str, folder: Path) -> ModuleType:
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise Invalid(f"Cannot import the tools in {name!r}: {error!r}") from None
    meant, found = folder / f"{name}.py", getattr(module, "__file__", None)
    if meant.exists() and not (found and meant.samefile(found)):
        raise Invalid(f"Rename {meant}: the worker has another module {name!r} already.")
    return module


def _python_tool(source: ToolSource, name: str, function: Callable[..., Any]) -> Usable:
    try:
        signature = Signature(function)
    except (TypeError, NameError, ValueError) as error:
        raise Invalid(f"{source.python}.{name} cannot be a tool: {error}.") from None

    async def run(call: Invocation) -> str:
        keywords = signature.keywords(call)
        try:
            if inspect.iscoroutinefunction(function):
                return as_text(await function(**keywords))
            return as_text(await asyncio.to_thread(function, **keywords))
        except (Fail, OutcomeUnknown, RetryLater):
            raise
        except (Exception, SystemExit) as error:
            raise Invalid(f"{type(error).__name__}: {error}") from None

    return governed(source, msgspec.structs.replace(signature.tool, name=name), run)
