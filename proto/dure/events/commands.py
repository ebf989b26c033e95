"""What callers send: submissions, commands that steer a run, and reads."""

from hashlib import sha256
from typing import Annotated, Any, Literal

from msgspec import Meta

from dure.events.base import Document, Message, well_formed
from dure.events.limits import FILES_PER_SUBMISSION, NAME_CHARS
from dure.events.plans import Count, Plan, Seconds

Name = Annotated[str, Meta(min_length=1, max_length=NAME_CHARS, pattern=r"^[^\x00-\x1f]*$(?!\n)")]


class Budget(Document, frozen=True):
    """Covers the whole run, delegates included."""

    steps: Count | None = None
    tokens: Count | None = None
    seconds: Seconds | None = None


class Submission(Message, frozen=True):
    """A request for one run: `text`, a `plan`, or both (the text is then `{{request}}`)."""

    text: str | None = None
    plan: Plan | None = None
    id: Name | None = None
    user: Name | None = None
    conversation_id: Name | None = None
    files: Annotated[tuple[Name, ...], Meta(max_length=FILES_PER_SUBMISSION)] = ()
    """Ids of uploaded files."""
    pattern: str | None = None
    agents: tuple[str, ...] | None = None
    promote: bool = False
    metadata: dict[str, Any] | None = None
    when_busy: Literal["queue", "reject", "interrupt"] = "queue"
    approve_plan: bool = False
    unattended: bool = False
    question_timeout_s: Seconds | None = None
    budget: Budget | None = None


class ExactSubmission(Submission, frozen=True, forbid_unknown_fields=True):
    """Lets the one reading of a submission also notice a key that it does not know."""


def run_id_for(principal: str, submission_id: str) -> str:
    return sha256(well_formed(f"{principal}/{submission_id}").encode()).hexdigest()[:24]


class RunCommand(Message, frozen=True):
    """Answered with the run once the command is committed. `id` makes a repeat harmless."""

    run: Name
    id: Name | None = None


class Answer(RunCommand, frozen=True, tag="run.answer"):
    question_id: str | None = None
    """May be left out while one question is open."""
    values: dict[str, Any] | None = None
    text: str | None = None
    files: Annotated[tuple[Name, ...], Meta(max_length=FILES_PER_SUBMISSION)] = ()
    """Ids of uploaded files, which join the run's attachments."""


class Cancel(RunCommand, frozen=True, tag="run.cancel"):
    reason: str = ""


class Retry(RunCommand, frozen=True, tag="run.retry"):
    """Opens an ended run again. Finished work is kept, except from `from_step` on."""

    from_step: str | None = None


class Resolve(RunCommand, frozen=True, tag="run.resolve", kw_only=True):
    """An operator's decision about a step whose outcome is unknown."""

    step: str
    choice: Literal["retry", "done", "skip"]
    output: Any = None


class Feedback(RunCommand, frozen=True, tag="run.feedback", kw_only=True):
    good: bool
    step: str | None = None
    comment: str = ""


class ReadRun(Message, frozen=True, tag="run.read"):
    """Answered with the run."""

    run: Name


class ReadJournal(Message, frozen=True, tag="run.journal"):
    """Answered with the run's facts after `seq`."""

    run: Name
    seq: Annotated[int, Meta(ge=0, lt=2**31)] = 0


class Remember(Message, frozen=True, tag="memory.remember"):
    """This and the next two are answered with all of the user's remembered facts."""

    text: Annotated[str, Meta(min_length=1, max_length=4_000)]
    user: Name | None = None


class Forget(Message, frozen=True, tag="memory.forget"):
    text: str | None = None
    """The fact to drop. Omitted: all of them."""
    user: Name | None = None


class Recall(Message, frozen=True, tag="memory.recall"):
    user: Name | None = None


class AdvanceScope(Message, frozen=True, tag="scope.advance"):
    """Sets a scope's current revision, so that work against another one is refused."""

    scope: Name
    revision: Name


Steering = Answer | Cancel | Retry | Resolve | Feedback
Command = Steering | ReadRun | ReadJournal | Remember | Forget | Recall | AdvanceScope
