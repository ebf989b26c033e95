"""Agents as the catalogue knows them."""

from hashlib import sha256
from typing import Any, Final, Literal

from dure.events.base import Document, Message, encode

CLASSIFIER: Final = "dure-classifier"
PLANNER: Final = "dure-planner"
FINALIZER: Final = "dure-finalizer"
CHECKER: Final = "dure-checker"
RESERVED_NAMES: Final = frozenset({CLASSIFIER, PLANNER, FINALIZER, CHECKER, "user", "lead", "auto"})
"""Dure's own agents are driven like any other, but are not in the catalogue."""

Shown = Literal["request", "results", "parameters", "history", "memory"]
ALL_SHOWN: Final[tuple[Shown, ...]] = ("request", "results", "parameters", "history", "memory")


class Skill(Message, frozen=True):
    id: str = ""
    name: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()


class Link(Document, frozen=True):
    """Permission to delegate to one agent, with at most `concurrency` delegations at once."""

    agent: str
    concurrency: int = 8


class Card(Message, frozen=True):
    """The descriptive part of an A2A card, plus Dure's own declarations."""

    name: str
    description: str = ""
    skills: tuple[Skill, ...] = ()
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    kind: Literal["python", "llm", "command", "a2a"] = "python"
    version: str = "1"
    compatible: tuple[str, ...] = ()
    """Other versions whose started steps this one can resume."""

    consumes: tuple[str, ...] = ()
    produces: tuple[str, ...] = ()
    accepts: tuple[str, ...] = ("*/*",)
    """Media types of the files it can use, as globs."""
    shown: tuple[Shown, ...] = ALL_SHOWN

    repeatable: bool = False
    approval: bool = False
    concurrency: int | None = None
    """Steps at once, over all workers."""
    attempts: int | None = None
    timeout_s: float | None = None
    callers: tuple[str, ...] | None = None
    """Principals that may use it, besides the operator. Omitted: all."""

    team: str | None = None
    leads: bool = False
    links: tuple[Link, ...] = ()
    level: int = 0

    @property
    def mode(self) -> Literal["team", "delegate", "spawn"]:
        return "team" if self.team else "delegate" if self.links else "spawn"

    def allows(self, principal: str) -> bool:
        return self.callers is None or principal == "operator" or principal in self.callers


class Profile(Message, frozen=True):
    """What sets some workers of one agent apart from its others. Each profile has a queue."""

    version: str = "1"
    compatible: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()

    @classmethod
    def of(cls, card: Card, capabilities: str) -> "Profile":
        """`capabilities` as in the settings, separated by commas."""
        names = {name.strip() for name in capabilities.split(",")} - {""}
        return cls(card.version, card.compatible, tuple(sorted(names)))

    @property
    def queue(self) -> str:
        return sha256(encode(self)).hexdigest()[:10]

    def serves(self, requires: tuple[str, ...], version: str | None) -> bool:
        resumes = version is None or version == self.version or version in self.compatible
        return resumes and set(requires) <= set(self.capabilities)


class AgentRecord(Message, frozen=True):
    card: Card
    profiles: tuple[Profile, ...] = ()
    """Of the workers that are online."""
    definition: dict[str, Any] | None = None
    """Set for an agent that an operator added at run time; every worker hosts those."""

    @property
    def online(self) -> bool:
        return bool(self.profiles)
