"""Calls to the hub, which owns the cards and the search index."""

from typing import Any, Final

from dure.events.base import Message
from dure.events.cards import AgentRecord, Card, Profile
from dure.events.values import Example

ANNOUNCE_EVERY_S: Final = 3.0
OFFLINE_AFTER_S: Final = 10.0


class Announce(Message, frozen=True):
    """A worker hosts this agent. Repeated while it does; the reply is empty."""

    card: Card
    worker: str
    profile: Profile
    online: bool = True


class CatalogChanged(Message, frozen=True):
    """These agents' cards or online profiles changed in the store."""

    names: tuple[str, ...]


class ListAgents(Message, frozen=True, tag="agents.list"):
    """Answered with `Agents`: those the caller may use. Only operators see definitions."""

    names: tuple[str, ...] | None = None
    defined_only: bool = False
    produces: tuple[str, ...] | None = None
    """Only agents that produce one of these."""
    team: str | None = None


class Agents(Message, frozen=True):
    agents: tuple[AgentRecord, ...]


class SearchAgents(Message, frozen=True, tag="agents.search"):
    """Answered with `Found`."""

    text: str
    limit: int = 5
    user: str | None = None
    among: tuple[str, ...] | None = None
    diverse: bool = True
    twins_of: str | None = None
    """Rank the agents that could stand in for this one; `text` may then be empty."""
    sender: str | None = None
    """The agent that would hand the work on, so that its learned edges count."""


class Hit(Message, frozen=True):
    card: Card
    score: float
    parts: dict[str, float]
    online: bool = True
    twins: tuple[str, ...] = ()
    examples: tuple[Example, ...] = ()


class Found(Message, frozen=True):
    hits: tuple[Hit, ...]
    note: str | None = None
    """Says so when search ran on keywords alone."""


class AddAgent(Message, frozen=True, tag="agents.add"):
    """Operators only. Answered with the `AgentRecord`."""

    card: Card
    definition: dict[str, Any] | None = None


class RemoveAgent(Message, frozen=True, tag="agents.remove"):
    """Operators only. The reply is empty."""

    name: str


HubCall = ListAgents | SearchAgents | AddAgent | RemoveAgent
