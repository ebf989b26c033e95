"""The handoff between the executor and a worker: request, receipts, verdict."""

from hashlib import sha256
from typing import Any, Final, Literal

from dure.events.base import Message, encode
from dure.events.plans import Check
from dure.events.values import Example, FileRef, Need, Result, Turn, Usage

ANY_QUEUE: Final = "any"
"""The queue that every worker of an agent takes from."""


def idempotency_key(run: str, step: str, generation: int) -> str:
    return sha256(encode([run, step, generation])).hexdigest()[:32]


class StepResult(Message, frozen=True):
    """Another step, as context. Beyond direct dependencies, only its summary is given."""

    id: str
    agent: str
    status: str
    title: str = ""
    output: Any = None
    summary: str | None = None
    stored: FileRef | None = None
    files: tuple[FileRef, ...] = ()
    error: str | None = None
    distance: int = 1
    """1 for a direct dependency or a delegate, 2 for the level before, and so on."""
    cut_short: tuple[str, ...] = ()
    """The agents that were stopped at its work, and so may have had their effect."""


class Delegation(Message, frozen=True):
    """Work that a step hands on. `key` names it within that step, so a repeat adds nothing."""

    key: str
    input: str | dict[str, Any] | list[Any]
    agent: str | None = None
    """Omitted: a task on the team's board, or a copy of the agent if it has no team."""
    title: str = ""
    after: tuple[str, ...] = ()
    """Keys of delegations that must end first."""


class Peer(Message, frozen=True):
    """An agent that a step may delegate to."""

    name: str
    description: str = ""


class Contract(Message, frozen=True):
    """The terms of a handoff, beyond who sends what to whom."""

    deliverable: str = ""
    scope: tuple[str, ...] = ()
    revision: str | None = None
    action: str | None = None
    check: Check | None = None
    requires: tuple[str, ...] = ()
    fallback: str | None = None


class StepRequest(Message, frozen=True):
    """Asks one agent for one turn of one attempt. May arrive twice, or after it is withdrawn."""

    run: str
    step: str
    agent: str
    attempt: int
    turn: int
    lane: int
    sent_at: float
    principal: str
    traceparent: str
    lease_s: float
    input: Any = ""
    claim: bool = False
    """Start only once the executor has granted a claim."""
    oversize: bool = False
    """The bus could not carry the whole request; the grant brings it."""
    withdrawn: bool = False
    """No work: the step was canceled while it waited, and a remote agent should be told."""
    generation: int = 0
    """Raised when finished work is deliberately done again, to give a new idempotency key."""
    version: str | None = None
    """Of the agent that started this step."""
    user: str | None = None
    conversation_id: str | None = None
    title: str = ""
    contract: Contract | None = None

    request: str = ""
    results: tuple[StepResult, ...] = ()
    parameters: dict[str, Any] = {}
    memory: tuple[str, ...] = ()
    history: tuple[Turn, ...] = ()
    files: tuple[FileRef, ...] = ()
    examples: tuple[Example, ...] = ()

    checkpoint: Result | None = None
    answers: dict[str, Any] = {}
    """To this step's questions. An approval is here only on the turn that follows it."""
    feedback: str | None = None
    """Why the previous attempt was sent back."""
    resolution: Literal["retry"] | None = None
    """An operator chose to go on after an unknown outcome."""
    delegates: dict[str, StepResult] = {}
    """By delegation key; those still open have no output."""
    peers: tuple[Peer, ...] = ()
    depth: int = 0
    visited: tuple[str, ...] | None = None
    """In the network pattern: the agents this work has passed through."""
    interrupted: bool = False
    """The previous attempt was lost, stopped or put off before it reported an outcome."""

    @property
    def id(self) -> str:
        return f"{self.run}/{self.step}/{self.attempt}.{self.turn}"


class Failure(Message, frozen=True):
    """`error`: retried if the agent is repeatable. `later`: nothing happened, so any agent is
    retried. `final`: not retried. `unknown`: an effect may or may not have happened."""

    message: str
    kind: Literal["error", "later", "final", "unknown"] = "error"
    retry_after_s: float | None = None


ReceiptStatus = Literal["acknowledged", "working", "blocked", "done", "failed"]


class Receipt(Message, frozen=True):
    """All that a worker has to say so far about one delivery. The highest `number` stands.

    `acknowledged` asks for the claim. Receipts travel as a JSON array.
    """

    run: str
    step: str
    attempt: int
    turn: int
    worker: str
    token: str
    """Unique to the delivery."""
    number: int
    status: ReceiptStatus
    acknowledged_at: float | None = None
    confirm: bool = False
    """Asks for a `Verdict` once this is committed."""
    whole: bool = False
    """Asks for the whole of an oversize request with the verdict."""
    repeatable: bool = False
    """Another worker may go on if this one is lost."""
    version: str = "1"
    compatible: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()

    progress: str | None = None
    text: str = ""
    """Partial text, from character `text_from` on."""
    text_from: int = 0
    checkpoint: Result | None = None
    delegations: tuple[Delegation, ...] = ()
    usage: Usage | None = None

    result: Result | None = None
    failure: Failure | None = None
    need: Need | None = None
    wait: Literal["any", "all", "handoff"] | None = None
    """With `blocked`: wake on delegates' results as they come, or on all of them; or give the
    step to the last delegation."""
    revision: str | None = None
    """With `done`: the new revision of the step's scope."""
    remember: tuple[str, ...] = ()
    forget: tuple[str, ...] = ()


class Verdict(Message, frozen=True):
    """The executor's word on a delivery: its receipt `number` is committed, or it must stop."""

    token: str
    number: int
    stop: str | None = None
    request: StepRequest | None = None
    withdrawn: bool = False
    """It must stop because the step was canceled or timed out, not because another has it."""
