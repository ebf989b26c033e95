"""What the gateway reads from the store for people: lists, timelines, boards and the like."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from dure.events.base import Document
from dure.events.cards import Card
from dure.events.commands import Name
from dure.events.facts import Role
from dure.events.values import Question
from dure.events.views import RunStatus, RunView, Status

KeyRole = Literal["caller", "agent", "operator"]
PageSize = Annotated[int, Meta(ge=1, le=500)]
Epoch = Annotated[float, Meta(ge=0, le=10**11)]


class Report(msgspec.Struct, frozen=True):
    """Every field is always written, so that readers in other languages need no defaults."""


class RunFilter(Document, frozen=True):
    """Which runs to list. Times are seconds since 1970, or RFC 3339."""

    status: RunStatus | None = None
    agent: Name | None = None
    text: Name | None = None
    """Words of the request, or a run's id."""
    since: Epoch | datetime | None = None
    until: Epoch | datetime | None = None
    conversation_id: Name | None = None
    user: Name | None = None
    principal: Name | None = None
    """For operators. Everyone else sees their own runs."""
    limit: PageSize = 50
    cursor: Name | None = None
    """The `next` of the page before."""


class RunSummary(Report, frozen=True):
    id: str
    conversation_id: str
    status: RunStatus
    request: str
    principal: str
    user: str | None
    created_at: float
    ended_at: float | None


class RunPage(Report, frozen=True):
    """Newest first. `next` is null on the last page."""

    runs: tuple[RunSummary, ...]
    next: str | None


Phase = Literal["queued", "working", "person", "waiting"]
"""`queued`: for a worker, a scope or a retry's delay. `waiting`: for other steps' results."""


class Segment(Report, frozen=True):
    """`end` is null while it lasts."""

    phase: Phase
    start: float
    end: float | None
    attempt: int


class Entry(Report, frozen=True):
    """One fact about a step, in words. `type` is the fact's, such as `step.refused`."""

    at: float
    type: str
    attempt: int
    text: str


class StepTimeline(Report, frozen=True):
    """A `stage` is the run's own work: classifying, planning or writing the answer."""

    id: str
    agent: str
    title: str
    role: Role
    stage: bool
    parent: str | None
    status: Status
    attempts: int
    input: Any
    segments: tuple[Segment, ...]
    entries: tuple[Entry, ...]


class Timeline(Report, frozen=True):
    """Where a run's time went. `until` is its end, or else the moment of reading."""

    run: str
    started_at: float
    until: float
    ended: bool
    steps: tuple[StepTimeline, ...]


class AgentStatus(Report, frozen=True):
    """`backlog` and `working` count steps. `success_rate` covers the latest `finished` ones.

    For a caller, they count that caller's own steps.
    """

    name: str
    online: bool
    description: str
    card: Card
    backlog: int
    working: int
    finished: int
    success_rate: float | None
    score: float | None = None


class AgentList(Report, frozen=True):
    agents: tuple[AgentStatus, ...]
    total: int
    note: str | None = None


class BoardTask(Report, frozen=True):
    run: str
    step: str
    subject: str
    assignee: str | None
    status: Status
    result: str | None
    blocked_by: tuple[str, ...]


class Board(Report, frozen=True):
    """The tasks of the team's latest runs."""

    team: str
    lead: str | None
    members: tuple[str, ...]
    tasks: tuple[BoardTask, ...]


class UnknownOutcome(Report, frozen=True):
    step: str
    agent: str
    reason: str | None


class InboxItem(Report, frozen=True):
    """A run that needs a person. Unknown outcomes are shown to operators only."""

    run: RunSummary
    questions: tuple[Question, ...]
    unknown: tuple[UnknownOutcome, ...]


class Inbox(Report, frozen=True):
    items: tuple[InboxItem, ...]
    next: str | None


class DeadLetter(Report, frozen=True):
    """A message that could not be decoded or applied. `payload` is its start, as text."""

    id: str
    subject: str
    reason: str
    payload: str
    at: float


class DeadLetters(Report, frozen=True):
    dead_letters: tuple[DeadLetter, ...]


class ApiKey(Report, frozen=True):
    id: str
    principal: str
    role: KeyRole
    created_at: float
    revoked_at: float | None


class IssuedKey(Report, frozen=True):
    """`token` is shown this once."""

    key: ApiKey
    token: str


class ApiKeys(Report, frozen=True):
    keys: tuple[ApiKey, ...]


class Memory(Report, frozen=True):
    facts: tuple[str, ...]


class Messages(Report, frozen=True):
    """`earlier` says that the conversation has older runs, which the list of runs gives."""

    runs: tuple[RunView, ...]
    earlier: bool
