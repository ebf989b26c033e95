"""The state of a run and its steps. Only `dure.runs.apply` changes what is journalled."""

from typing import Any, Final

from msgspec import Struct

from dure.events import facts as f
from dure.events.plans import Check, PlanStep
from dure.events.values import FileRef, Need, Question, Result, Usage
from dure.events.views import RunStatus, Status
from dure.events.work import StepResult

STAGES: Final = frozenset({"classify", "plan", "approve", "answer"})
"""Roles of the steps that take a run from request to answer, one at a time."""
OWN_ROLES: Final = STAGES | {"check", "standin"}
"""Steps that Dure adds to do its own job, which no budget holds back."""
LEASED: Final = frozenset({Status.ACKNOWLEDGED, Status.WORKING})
ACTIVE: Final = LEASED | {Status.REQUESTED}
NEVER: Final = float("inf")


class Step(Struct, gc=False):
    id: str
    spec: PlanStep
    agent: str
    """Empty while it is an unclaimed task on a board."""
    position: int
    check: Check | None
    role: f.Role = "planned"
    added: f.StepAdded | None = None
    parent: str | None = None
    depth: int = 0

    status: Status = Status.PENDING
    begun: bool = False
    """It has asked for keys, a person or a worker, so a new plan leaves it alone."""
    finished: bool = False
    passes: bool = False
    """Its dependants may start."""
    finished_seq: int = 0
    changed_at: float = 0.0
    superseded: bool = False

    dependants: list[str] = []
    unmet: int = 0
    """Dependencies that do not pass, of which `doomed` never will."""
    doomed: int = 0
    children: list[str] = []
    disowned: tuple[str, ...] = ()
    """Its children from before it was started anew."""
    open_children: int = 0
    failed_children: int = 0
    followers: tuple[str, ...] = ()
    """Steps that wait for this one as their successor."""
    news_at: float | None = None
    """When a delegate last ended that this step has not heard of."""

    attempt: int = 0
    turn: int = 0
    generation: int = 0
    fresh: bool = True
    """Its next request starts a new attempt."""
    requested: f.StepRequested | None = None
    taken: f.StepAcknowledged | None = None
    heard: str | None = None
    """The token of the last delivery whose final receipt was taken."""
    lingering: bool = False
    """It was canceled or timed out, and its worker has not let go yet."""
    cut_short: bool = False
    """It was canceled after a worker that may not repeat it had begun."""
    interrupted: bool = False
    """It is to go on from work that was broken off, and no worker has taken it since."""
    version: str | None = None
    revision: str | None = None
    held: f.StepHeld | None = None
    retried: f.StepRetried | None = None
    retries: tuple[f.Cause, ...] = ()
    refusals: tuple[f.Refused, ...] = ()
    fell_back: bool = False

    blocked: f.StepBlocked | None = None
    resumed: bool = False
    question: str | None = None
    given: dict[str, Any] | None = None
    """Answers so far to what it now asks."""
    answers: dict[str, Any] | None = None
    approved: str | None = None
    """The exact text that a person said yes to."""

    checkpoint: Result | None = None
    checkpoint_number: int = 0
    result: Result | None = None
    error: str | None = None
    evidence: str | None = None
    resolved: f.StepDone | None = None
    """An operator's word that it is done, if it has a check for that result to pass."""
    owner: str | None = None
    usage: Usage | None = None
    turn_usage: Usage | None = None

    # The rest is one executor's working memory, and is not journalled.
    lease_until: float = 0.0
    resend_at: float = 0.0
    receipt_number: int = 0
    text: str = ""
    progress: str | None = None
    items: list[Any] | None = None
    as_dependency: StepResult | None = None
    summary: str | None = None

    @property
    def waits(self) -> f.Waits | None:
        return self.blocked.waits if self.blocked else None

    @property
    def need(self) -> Need | None:
        return self.blocked.need if self.blocked else None

    @property
    def canceled_with_checkpoint(self) -> bool:
        return self.status is Status.CANCELED and self.checkpoint is not None

    @property
    def stem(self) -> str:
        """What its children's ids start with. Work that is done anew gets new children."""
        return f"{self.id}~{self.generation}" if self.generation else self.id


class Holding(Struct, gc=False):
    """The keys that a step, or a run's turn, has and waits for."""

    held: tuple[f.Key, ...] = ()
    wanted: tuple[f.Key, ...] = ()
    ticket: int = 0
    since: float = 0.0


class Run(Struct, gc=False):
    id: str
    accepted: f.RunAccepted
    request: str
    files: tuple[FileRef, ...]
    opened_at: float
    """Budgets count from here. A retry moves it."""
    seq: int = 0
    began: f.RunBegan | None = None
    classified: f.RunClassified | None = None
    plan: f.PlanAdopted | None = None
    stopping: str | None = None
    ended: f.RunEnded | None = None
    changed_at: float = 0.0

    steps: dict[str, Step] = {}
    stage: str | None = None
    """The stage whose outcome the run has yet to act on."""
    open: int = 0
    active: int = 0
    busy: int = 0
    """Planned steps that have begun and not finished."""
    unknown: int = 0
    failures: int = 0
    delegations: int = 0
    spent: int = 0
    """Steps that count against the budget."""
    broken: list[str] = []
    """Failed steps that the planner has yet to see."""
    replaced: list[StepResult] = []
    askers: dict[str, str] = {}
    """The first step for each digest of agent, input and context."""
    has_files: bool = False
    has_stored: bool = False

    holdings: dict[str | None, Holding] = {}
    questions: dict[str, Question] = {}
    asked: int = 0
    asked_chars: int = 0
    asking: dict[str, None] = {}
    """The steps that wait for a person, in order."""
    parameters: dict[str, Any] = {}
    memory: tuple[str, ...] = ()
    commands: set[str] = set()
    usage: Usage | None = None
    tokens_before: int = 0

    # The rest is one executor's working memory, and is not journalled.
    dirty: dict[str, None] = {}
    """Steps whose situation has changed since the executor last looked at them."""
    touched: dict[str, None] = {}
    """Steps whose rows are out of date."""
    timers: dict[str | None, float] = {}
    wake_at: float = NEVER
    parked: list[tuple[int, str]] = []
    unasked: dict[str, None] = {}
    """Steps whose needs are in no open question."""
    left: set[str] = set()
    """Questions that a step has stopped waiting for."""
    relayed: bool = False

    @property
    def principal(self) -> str:
        return self.accepted.principal

    @property
    def user(self) -> str | None:
        return self.accepted.submission.user

    @property
    def conversation_id(self) -> str:
        return self.accepted.submission.conversation_id or self.id

    @property
    def status(self) -> RunStatus:
        if self.ended:
            return self.ended.status
        if self.questions or self.unknown:
            return RunStatus.BLOCKED
        return RunStatus.RUNNING if self.plan else RunStatus.PLANNING


def question_name(step: Step, field: str, question: Question) -> str:
    """What a merged question calls a step's field. Fields that clash carry the step's id."""
    own = f"{step.id}_{field}"
    return own if any(asked.name == own for asked in question.fields) else field
