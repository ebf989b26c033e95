"""A run as callers see it, on every interface."""

from enum import StrEnum
from typing import Any, Final

from dure.events.base import Message
from dure.events.errors import Problem
from dure.events.values import FileRef, Question, Usage


class RunStatus(StrEnum):
    PLANNING = "planning"
    RUNNING = "running"
    BLOCKED = "blocked"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"

    @property
    def ended(self) -> bool:
        return self in ("completed", "failed", "canceled")


class Status(StrEnum):
    """Of a step."""

    PENDING = "pending"
    REQUESTED = "requested"
    ACKNOWLEDGED = "acknowledged"
    WORKING = "working"
    BLOCKED = "blocked"
    DONE = "done"
    VERIFIED = "verified"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELED = "canceled"


SUCCEEDED: Final = frozenset({Status.DONE, Status.VERIFIED})
ENDED: Final = SUCCEEDED | {Status.FAILED, Status.SKIPPED, Status.CANCELED}


class StepView(Message, frozen=True):
    id: str
    agent: str
    status: Status
    attempt: int
    output: Any
    title: str = ""
    after: tuple[str, ...] = ()
    parent: str | None = None
    """The step that added this one, as an item, a delegate, a stand-in or a check."""
    owner: str | None = None
    """Set once a handoff has moved the step to another agent."""
    summary: str | None = None
    stored: FileRef | None = None
    files: tuple[FileRef, ...] = ()
    error: str | None = None
    evidence: str | None = None
    unknown: bool = False
    """Its outcome is unknown, and it waits for an operator."""
    usage: Usage | None = None


class RunView(Message, frozen=True):
    id: str
    conversation_id: str
    status: RunStatus
    answer: str | None
    trace_id: str
    steps: tuple[StepView, ...]
    questions: tuple[Question, ...]
    seq: int
    """Of the last fact this view includes."""
    principal: str
    created_at: float
    request: str = ""
    traceparent: str = ""
    submission_id: str | None = None
    user: str | None = None
    metadata: dict[str, Any] | None = None
    intent: str | None = None
    resumed: str | None = None
    """This message answered a question of that run."""
    waiting: str | None = None
    """What the run waits for, in a sentence."""
    error: str | None = None
    files: tuple[FileRef, ...] = ()
    usage: Usage | None = None
    ended_at: float | None = None
    truncated: bool = False
    """Too large for one bus message, so steps or text were cut. Read the run for all of it."""


class RunUpdate(Message, frozen=True):
    """Sent when a submission is accepted or rejected, and when its run blocks or ends."""

    run: RunView | None = None
    problem: Problem | None = None
