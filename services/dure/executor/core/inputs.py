"""What a decision is given: the messages it takes, and the lookups it may ask for."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from dure.events.base import Message
from dure.events.cards import AgentRecord
from dure.events.commands import Steering, Submission
from dure.events.errors import Problem
from dure.events.values import FileRef
from dure.events.work import Receipt
from dure.settings import Settings


@dataclass(slots=True)
class World:
    settings: Settings
    agents: Mapping[str, AgentRecord]
    calm_at: float = 0.0
    """No lease expires before this, as heartbeats may have been missed."""


class Submitted(Struct, gc=False):
    principal: str
    submission: Submission
    lane: int
    traceparent: str
    caller_span: str | None = None


class Received(Struct, gc=False):
    sender: str
    """The agent's token, from the subject."""
    receipt: Receipt


class Steered(Struct, gc=False):
    by: str
    command: Steering
    origin: str | None = None
    """The run that sent it on a person's behalf."""


class Relayed(Struct, gc=False):
    """The command that this run sent to another is committed, or was refused."""

    problem: Problem | None = None


class Tick(Message, frozen=True, tag="tick"):
    """Time has passed. Only leases that ended before `at`, when it was sent, expire."""

    run: str
    at: float
    resend: bool = False
    """What was sent may be lost, or the agents that are online have changed."""


class Granted(Message, frozen=True, tag="granted"):
    run: str
    step: str | None
    ticket: int
    denied: str | None = None
    """The name of a key that is taken, and that the holder would not wait for."""


Signal = Tick | Granted
"""Executors send these to a run's lane, as a JSON array."""
Input = Submitted | Received | Steered | Relayed | Tick | Granted


class Background(Struct, frozen=True):
    """Gives the `RunBegan` of a run."""

    run: str
    principal: str
    user: str | None
    conversation_id: str | None
    arrived_at: float


class FreshCards(Struct, frozen=True):
    """Reads these agents into `World.agents` again. Gives nothing."""

    names: tuple[str, ...]


class OwnFiles(Struct, frozen=True):
    """Gives the files' references, or `NotFound`."""

    principal: str
    user: str | None
    ids: tuple[str, ...]


class StoredValue(Struct, frozen=True):
    file: FileRef


class StoreValue(Struct, frozen=True):
    """Stores JSON, and gives its `FileRef`."""

    principal: str
    user: str | None
    data: bytes


class Revision(Struct, frozen=True):
    """Gives the scope's current revision, if it has one."""

    principal: str
    scope: str


class Ahead(Struct, frozen=True):
    """Gives the ids of the runs that hold a key, or asked for it, before `since`."""

    key: str
    since: float


class ResultsOf(Struct, frozen=True):
    """Gives another run's results by step id."""

    run: str


Lookup = (
    Background | FreshCards | OwnFiles | StoredValue | StoreValue | Revision | Ahead | ResultsOf
)
