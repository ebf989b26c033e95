"""The facts of a run's journal. They are also its events on the bus, where they may repeat.

`run`, `seq` and `at` are stamped when a fact is recorded. `Notice`s are events only.
"""

from typing import Any, Final, Literal

from msgspec.structs import replace

from dure.events.base import Message
from dure.events.commands import Submission
from dure.events.errors import Problem
from dure.events.plans import PlanStep
from dure.events.stages import EarlierRun, Intent, OpenQuestion
from dure.events.values import FileRef, Need, Question, Result, Turn, Usage
from dure.events.views import RunStatus
from dure.events.work import Contract

Role = Literal[
    "planned", "item", "delegate", "handoff", "fallback", "check",
    "classify", "plan", "standin", "approve", "answer",
]  # fmt: skip
"""Why a step exists. The second row are Dure's own stages, which views leave out."""

Waits = Literal["person", "approval", "operator", "any", "all", "items", "successor"]
"""What a blocked step waits for. `any` and `all` are its delegates' results."""

PEOPLE: Final = frozenset[Waits]({"person", "approval", "operator"})
"""The waits that only a person can end."""

Cause = Literal["failure", "timeout", "later", "lost", "check", "operator", "reopened", "again"]

TIMED_OUT: Final = "It ran for more than its limit"
"""How a step's error begins when its last attempt timed out."""


class Stamped(Message, frozen=True, kw_only=True):
    run: str = ""
    seq: int = 0
    at: float = 0.0


class Key(Message, frozen=True):
    """Something that at most `capacity` holders may have at once, over all runs."""

    name: str
    capacity: int = 1
    refuse: bool = False
    """If it is taken, fail at once and do not wait."""


class RunAccepted(Stamped, frozen=True, tag="run.accepted"):
    """The plan of `submission`, if any, follows as `plan.adopted`."""

    principal: str
    submission: Submission
    lane: int
    traceparent: str
    """Names the run's root span."""
    caller_span: str | None = None
    files: tuple[FileRef, ...] = ()
    planned: bool = False


class RunBegan(Stamped, frozen=True, tag="run.began"):
    """The run has its conversation's turn, and this is what had been said by then."""

    memory: tuple[str, ...] = ()
    parameters: dict[str, Any] = {}
    history: tuple[Turn, ...] = ()
    questions: tuple[OpenQuestion, ...] = ()
    earlier: EarlierRun | None = None


class RunClassified(Stamped, frozen=True, tag="run.classified"):
    intent: Intent
    resumes: str | None = None
    """The run whose question this message answers."""
    question_id: str | None = None
    values: dict[str, Any] | None = None


class PlanAdopted(Stamped, frozen=True, tag="plan.adopted"):
    """Every step's `after` is complete here. A step whose id exists already replaces it."""

    steps: tuple[PlanStep, ...]
    answer: str | None = None
    max_parallel: int | None = None
    request: str | None = None


class ReplanDeclined(Stamped, frozen=True, tag="plan.kept"):
    """The planner knows no other way. Steps that do not need the failed ones go on."""

    reason: str


class RunStopping(Stamped, frozen=True, tag="run.stopping"):
    """No more work starts. The run ends with what has succeeded."""

    reason: str


class RunEnded(Stamped, frozen=True, tag="run.ended"):
    status: RunStatus
    answer: str | None = None
    error: str | None = None
    files: tuple[FileRef, ...] = ()


class RunReopened(Stamped, frozen=True, tag="run.reopened"):
    """A person asked for a retry."""


class CommandTaken(Stamped, frozen=True, tag="command.taken"):
    id: str
    by: str


class FeedbackGiven(Stamped, frozen=True, tag="feedback.given"):
    good: bool
    step: str | None = None
    comment: str = ""


class KeysWanted(Stamped, frozen=True, tag="keys.wanted"):
    """`step` is null for the conversation's turn. This fact's `seq` is the ticket."""

    step: str | None
    keys: tuple[Key, ...]


class KeysGranted(Stamped, frozen=True, tag="keys.granted"):
    step: str | None
    ticket: int
    revision: str | None = None


class KeysReleased(Stamped, frozen=True, tag="keys.released"):
    step: str | None
    names: tuple[str, ...]


class ScopeAdvanced(Stamped, frozen=True, tag="scope.advanced"):
    scope: str
    revision: str


class MemoryChanged(Stamped, frozen=True, tag="memory.changed"):
    remember: tuple[str, ...] = ()
    forget: tuple[str, ...] = ()


class QuestionAsked(Stamped, frozen=True, tag="question.asked"):
    question: Question


class QuestionAnswered(Stamped, frozen=True, tag="question.answered"):
    """The question stays open for the fields that are still missing."""

    question_id: str
    values: dict[str, Any]
    kept: tuple[str, ...] = ()
    """Names of the values that are kept for the conversation."""
    files: tuple[FileRef, ...] = ()


class QuestionClosed(Stamped, frozen=True, tag="question.closed"):
    question_id: str


class StepFact(Stamped, frozen=True):
    step: str


class StepAdded(StepFact, frozen=True, tag="step.added"):
    """Its input is data, not a template, except for an item of `for_each`."""

    spec: PlanStep
    role: Role
    parent: str | None = None
    key: str | None = None
    """What the parent calls a delegation."""
    item: Any = None
    team: str | None = None
    offered: tuple[str, ...] = ()
    """A task on the board: the members who may claim it."""


class StepHeld(StepFact, frozen=True, tag="step.held"):
    """It is ready, but no worker that is online can take it."""

    reason: str


class StepRequested(StepFact, frozen=True, tag="step.requested"):
    """A handoff. Its request id is `run/step/attempt.turn`; its dependencies are in the plan."""

    receiver: str
    attempt: int
    turn: int = 0
    sender: str = "executor"
    owner: str | None = None
    """Who answers for the work. Omitted: the receiver."""
    claim: bool = False
    queue: str = "any"
    contract: Contract | None = None
    digest: str | None = None
    """Of the agent, input and context, when steps with the same may share the result."""


class StepAcknowledged(StepFact, frozen=True, tag="step.acknowledged"):
    """One delivery has the attempt. For an agent that is not repeatable, this is its claim."""

    worker: str
    token: str
    taken_at: float
    repeatable: bool = False
    version: str = "1"
    claimant: str | None = None
    """The member who won a task on the board."""


class StepStarted(StepFact, frozen=True, tag="step.started"):
    pass


class CheckpointSaved(StepFact, frozen=True, tag="step.checkpoint"):
    number: int
    checkpoint: Result | None = None


class UsageCounted(StepFact, frozen=True, tag="step.usage"):
    """All that the current turn has used."""

    usage: Usage


class StepBlocked(StepFact, frozen=True, tag="step.blocked"):
    waits: Waits
    need: Need | None = None
    successor: str | None = None
    """The step whose result will be this one's."""
    reason: str | None = None


class StepResumed(StepFact, frozen=True, tag="step.resumed"):
    answers: dict[str, Any] = {}


class OwnerChanged(StepFact, frozen=True, tag="step.owner"):
    owner: str


class StepDone(StepFact, frozen=True, tag="step.done"):
    result: Result
    source: str | None = None
    """Where the result came from, if not from the step's own agent."""


class StepVerified(StepFact, frozen=True, tag="step.verified"):
    evidence: str


class StepRetried(StepFact, frozen=True, tag="step.retried"):
    """After `check` and `again`, the work is deliberately done anew, without its checkpoint."""

    reason: str
    cause: Cause
    not_before: float = 0.0


class StepFailed(StepFact, frozen=True, tag="step.failed"):
    error: str


class StepSkipped(StepFact, frozen=True, tag="step.skipped"):
    reason: str
    passable: bool = False
    """Dependants go on, and references to this step are empty."""
    error: str | None = None


class StepCanceled(StepFact, frozen=True, tag="step.canceled"):
    reason: str
    partial: Result | None = None


class WorkerDismissed(StepFact, frozen=True, tag="step.dismissed"):
    """The step timed out. It keeps its scope, and is not tried again, until its worker stops."""


class WorkerStopped(StepFact, frozen=True, tag="step.stopped"):
    """The worker of a canceled or dismissed step has let go of it, with what it had by then."""

    partial: Result | None = None


class Refused(StepFact, frozen=True, tag="step.refused"):
    """A receipt or a handoff that broke the contract."""

    code: str
    reason: str
    token: str | None = None


class RunRejected(Stamped, frozen=True, tag="run.rejected"):
    problem: Problem
    submission_id: str | None = None


class StepProgress(StepFact, frozen=True, tag="step.progress"):
    """`text` is partial text from character `text_from` on. The finalizer's step is `_answer`."""

    attempt: int
    progress: str | None = None
    text: str = ""
    text_from: int = 0


Fact = (
    RunAccepted | RunBegan | RunClassified | PlanAdopted | RunStopping | RunEnded | RunReopened
    | CommandTaken | FeedbackGiven | KeysWanted | KeysGranted | KeysReleased | ScopeAdvanced
    | MemoryChanged | QuestionAsked | QuestionAnswered | QuestionClosed | StepAdded | StepHeld
    | StepRequested | StepAcknowledged | StepStarted | CheckpointSaved | UsageCounted
    | StepBlocked | StepResumed | OwnerChanged | StepDone | StepVerified | StepRetried
    | StepFailed | StepSkipped | StepCanceled | WorkerStopped | Refused | ReplanDeclined
    | WorkerDismissed
)  # fmt: skip
Notice = RunRejected | StepProgress
Event = Fact | Notice


def public(fact: Fact) -> Fact:
    """The fact as a caller may see it. A checkpoint is the agent's own business."""
    return replace(fact, checkpoint=None) if type(fact) is CheckpointSaved else fact
