"""Imports the Python files of a folder of agents, and forgets them so that they load anew."""

import importlib
import importlib.util
import re
import sys
import traceback
from hashlib import sha256
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Final

from dure.events.errors import Invalid
from dure.sdk import Agent

_IMPORTS_DURE: Final = re.compile(r"(?:^|[\n;])\s*(?:from|import)\s+dure\b")


def may_hold_agents(path: Path) -> bool:
    """Others are helpers, tool servers or commands' scripts, which must not be run here."""
    return bool(_IMPORTS_DURE.search(path.read_text("utf-8-sig", "replace")))


class Modules:
    """While it is open, the folder's modules can import each other by name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._foreign = set(sys.modules)
        # Last, so that an agent's `email.py` does not hide the standard library's.
        sys.path.append(str(folder))

    def close(self) -> None:
        self.forget()
        sys.path.remove(str(self._folder))

    def loaded(self) -> dict[str, Path]:
        """The folder's own modules and packages, and none of an environment that lies in it."""
        found = {}
        for name, module in sys.modules.copy().items():
            if name in self._foreign or name.partition(".")[0] == "dure":
                continue
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file.startswith(str(self._folder)):
                path, package = Path(file), self._folder / name.partition(".")[0]
                if path.parent == self._folder or path.is_relative_to(package):
                    found[name] = path
        return found

    def forget(self) -> None:
        for name, path in self.loaded().items():
            del sys.modules[name]
            # Bytecode is judged by size and whole seconds, which a quick edit leaves the same.
            cached = Path(importlib.util.cache_from_source(path))
            if cached.exists() and path.exists() and _stale(cached, path):
                cached.unlink()
        importlib.invalidate_caches()

    def agents(self, path: Path) -> list[Agent]:
        """Those that the module binds to a name, or keeps in a list or tuple."""
        try:
            module = self._import(path)
        except (Exception, SystemExit) as error:
            raise Invalid(self._explain(path, error), code="bad_agent_module") from None
        values = list(vars(module).values())
        values += [item for value in values if isinstance(value, list | tuple) for item in value]
        return list({id(value): value for value in values if isinstance(value, Agent)}.values())

    def _import(self, path: Path) -> ModuleType:
        if path.stem.isidentifier() and _origin(path.stem) == str(path):
            return importlib.import_module(path.stem)
        name = f"dure_agent_{sha256(bytes(path)).hexdigest()[:12]}"
        loader = SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module

    def _explain(self, path: Path, error: BaseException) -> str:
        place, detail = str(path), str(error)
        if isinstance(error, SyntaxError) and error.lineno:
            place, detail = f"{error.filename or path}, line {error.lineno}", error.msg
        else:
            for frame in traceback.extract_tb(error.__traceback__):
                if Path(frame.filename).parent == self._folder:
                    place = f"{frame.filename}, line {frame.lineno}"
        return f"{place}: {type(error).__name__}: {detail}"


def _origin(name: str) -> str | None:
    if module := sys.modules.get(name):
        return getattr(module, "__file__", None)
    spec = importlib.util.find_spec(name)
    return spec.origin if spec else None


def _stale(cached: Path, source: Path) -> bool:
    return cached.stat().st_mtime_ns <= source.stat().st_mtime_ns
