"""Finds the agents in the files and folders that a worker is given, and notices changes."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dure.documents import ENDINGS, read_document
from dure.events.errors import DureError, Invalid
from dure.sdk import Agent
from dure.worker.definition import Definition, card_file, describes_agent, read_definition
from dure.worker.modules import Modules, may_hold_agents

log = logging.getLogger(__name__)

Stamps = dict[Path, tuple[int, int] | None]


@dataclass(frozen=True)
class Entry:
    """One agent to host. A different entry of the same name replaces it."""

    name: str
    agent: Agent | Definition
    folder: Path
    origin: str = field(compare=False)
    edition: int = 0
    """Raised when Python files change, as a definition's tools may be among them."""


class Sources:
    """Its methods block, so the service calls them in a thread."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = list(dict.fromkeys(_checked(path) for path in paths))
        folders = dict.fromkeys(path if path.is_dir() else path.parent for path in self._paths)
        self._modules = {folder: Modules(folder) for folder in folders}
        self._entries: dict[Path, list[Entry]] = {}
        self._cards: set[Path] = set()
        self._helpers: set[Path] = set()
        self._loaded: Stamps = {}
        self._seen: Stamps = {}
        self._edition = 0

    def close(self) -> None:
        for modules in self._modules.values():
            modules.close()

    def changed(self) -> bool:
        """True once a change has stood still between two calls, so a file is not read half-way."""
        before, self._seen = self._seen, self._stamps()
        return self._seen == before != self._loaded

    def load(self) -> tuple[dict[str, Entry], list[str]]:
        """The agents by name, and what is wrong. A file that has broken keeps its last agents."""
        stamps = self._stamps()
        if _python(stamps) != _python(self._loaded):
            self._edition += 1
            for modules in self._modules.values():
                modules.forget()
        files, entries, problems = self._files(), {}, []
        documents = {path: _peek(path) for path in files if path.suffix.lower() in ENDINGS}
        self._cards = {card for path in documents if (card := card_file(documents[path], path))}
        for path in files:
            try:
                entries[path] = self._read(path, documents.get(path))
            except (DureError, OSError) as error:
                entries[path] = self._entries.get(path, [])
                problems.append(str(error))
        # Files that were there before go first, so that a newcomer cannot take over a name.
        self._entries = {path: entries[path] for path in self._entries if path in entries} | entries
        self._helpers |= {p for each in self._modules.values() for p in each.loaded().values()}
        self._loaded = {path: stamps.get(path, now) for path, now in self._stamps().items()}
        return _by_name(self._entries.values(), problems), problems

    def _read(self, path: Path, document: Any) -> list[Entry]:
        named = path in self._paths
        if path.suffix.lower() == ".py":
            return self._read_module(path) if named or may_hold_agents(path) else []
        # A card that a definition overlays must not also be hosted without that overlay.
        if path.resolve() in self._cards:
            return []
        if not (named or describes_agent(document)):
            log.info("Passed over %s, which has no `llm`, `command` or `a2a` and is no card", path)
            return []
        definition = read_definition(path)
        edition = self._edition if definition.llm else 0
        return [Entry(definition.name or "", definition, path.parent, str(path), edition)]

    def _read_module(self, path: Path) -> list[Entry]:
        if (known := self._entries.get(path)) and known[0].edition == self._edition:
            return known
        agents = self._modules[path.parent].agents(path)
        if not agents and path in self._paths:
            raise Invalid(f"{path} has no agent. Put @agent from dure.sdk on a function.")
        return [Entry(a.card.name, a, path.parent, str(path), self._edition) for a in agents]

    def _files(self) -> list[Path]:
        files = []
        for path in self._paths:
            if path in self._modules:
                with suppress(OSError):
                    files += sorted(filter(_is_source, path.iterdir()))
            elif path.exists():
                files.append(path)
        return list(dict.fromkeys(files))

    def _stamps(self) -> Stamps:
        return {path: _stamp(path) for path in {*self._files(), *self._cards, *self._helpers}}


def _checked(path: Path) -> Path:
    path = Path(path).expanduser().absolute()
    if not path.exists():
        raise Invalid(f"--agents {path}: there is no such file or folder.")
    if not path.is_dir() and path.suffix.lower() not in (".py", *ENDINGS):
        raise Invalid(f"--agents {path}: give a folder, or a .py, .yaml, .yml or .json file.")
    return path


def _is_source(path: Path) -> bool:
    wanted = path.suffix.lower() in (".py", *ENDINGS)
    return wanted and not path.name.startswith((".", "_", "~", "#")) and path.is_file()


def _peek(path: Path) -> Any:
    """An unreadable file counts as a definition, so that reading it as one names the mistake."""
    try:
        return read_document(path, Any)
    except DureError:
        return {"description": ""}


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _python(stamps: Stamps) -> Stamps:
    return {path: stamp for path, stamp in stamps.items() if path.suffix.lower() == ".py"}


def _by_name(groups: Iterable[list[Entry]], problems: list[str]) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for entry in (entry for group in groups for entry in group):
        first = found.setdefault(entry.name, entry)
        if first.agent is not entry.agent:
            problems.append(
                f"Two agents are named {entry.name!r}: in {first.origin} and in {entry.origin}. "
                "Rename one."
            )
    return found
