"""How a step ends: success, retry, fallback, `on_failure`, an unknown outcome, or a cancel."""

from typing import Final
from zlib import crc32

from msgspec.structs import replace as changed

from dure.events import facts as f
from dure.events.cards import PLANNER
from dure.events.plans import AUTO, PlanStep
from dure.events.subjects import agent_token
from dure.events.values import Result
from dure.events.views import RunStatus, Status
from dure.events.work import Failure, Verdict
from dure.executor.core import doubts
from dure.executor.core.decision import Decision
from dure.runs import rendering
from dure.runs.state import LEASED, Step

_LATER_MAX: Final = 20
_LOST_PER_ATTEMPT: Final = 3
"""A lost worker is seldom the step's fault, but a step that kills its workers must end."""
_RETRY_AFTER_MAX_S: Final = 86_400.0


def succeed(d: Decision, step: Step, result: Result, source: str | None = None) -> None:
    d.record(f.StepDone(step.id, result, source))
    if step.spec.promote and step.passes:
        promote(d, step)


def promote(d: Decision, step: Step) -> None:
    if text := rendering.summary(step):
        d.record(f.MemoryChanged((text,)))


def take(d: Decision, step: Step, failure: Failure) -> None:
    assert step.taken
    if failure.kind == "unknown":
        if not step.blocked:
            d.record(f.StepBlocked(step.id, "operator", reason=failure.message))
    elif step.blocked and _only_stopped(step, failure):
        return
    elif failure.kind == "later":
        _retry(d, step, failure.message, "later", failure.retry_after_s)
    elif failure.kind == "error" and step.taken.repeatable:
        _retry(d, step, failure.message, "failure", failure.retry_after_s)
    else:
        fail(d, step, failure.message)


def _only_stopped(step: Step, failure: Failure) -> bool:
    """What a handler reports for being stopped at its time limit settles no unknown outcome."""
    assert step.blocked and step.taken
    timed_out = (step.blocked.reason or "").startswith(f.TIMED_OUT)
    resumable = step.taken.repeatable
    return timed_out and (failure.kind == "error" or (failure.kind == "later" and resumable))


def interrupted(d: Decision, step: Step, reason: str, cause: f.Cause) -> None:
    """Nobody knows how far the worker got."""
    if step.taken and step.taken.repeatable:
        _retry(d, step, reason, cause, 0.0 if cause == "lost" else None)
    else:
        d.record(f.StepBlocked(step.id, "operator", reason=reason))


def _retry(d: Decision, step: Step, reason: str, cause: f.Cause, delay_s: float | None) -> None:
    card, settings = d.card(step.agent), d.settings
    attempts = step.spec.attempts or (card.attempts if card else None) or settings.attempts
    if cause in ("later", "lost"):
        used = step.retries.count(cause) + 1
        attempts = _LATER_MAX if cause == "later" else attempts * _LOST_PER_ATTEMPT
    else:
        used = step.retries.count("failure") + step.retries.count("timeout") + 1
    if used >= attempts and cause in ("lost", "timeout") and not doubts.may_repeat(d, step):
        d.record(f.StepBlocked(step.id, "operator", reason=reason))
        return
    if used >= attempts:
        fail(d, step, reason)
        return
    if delay_s is None:
        jitter = 0.5 + crc32(f"{d.run.id}/{step.position}/{step.attempt}".encode()) / 2**33
        delay_s = min(settings.backoff_s * 2 ** (used - 1), settings.backoff_max_s) * jitter
    d.record(f.StepRetried(step.id, reason, cause, d.now + min(delay_s, _RETRY_AFTER_MAX_S)))


def fail(d: Decision, step: Step, error: str, *, replace: bool = True) -> None:
    """`replace` is false where another agent would fail in the same way."""
    run, spec = d.run, step.spec
    replace = replace and spec.for_each is None
    if doubts.awaits_resuming(d, step):
        d.record(f.StepFailed(step.id, error))
        stop(d, f"Step {step.id!r} was interrupted at work, and cannot be resumed: {error}")
    elif replace and spec.fallback and not (step.fell_back or run.stopping):
        if other := doubts.unsettled_below(d, step):
            d.record(f.StepFailed(step.id, error))
            stop(d, f"Step {step.id!r} failed, and its fallback might repeat {other.id!r}: {error}")
        elif spec.fallback == AUTO:
            find_successor(d, step, error)
        else:
            add_successor(d, step, "fallback", spec.fallback, error)
    elif spec.on_failure == "continue" and step.role in ("planned", "item"):
        d.record(f.StepSkipped(step.id, "It failed, and the plan goes on without it.", True, error))
    else:
        d.record(f.StepFailed(step.id, error))
        if step.role == "planned" and spec.on_failure == "abort":
            stop(d, f"Step {step.id!r} failed: {error}")
        elif step.role == "planned" and run.failures >= d.settings.failures_max:
            stop(d, f"{run.failures} steps have failed. The last was {step.id!r}: {error}")


def refuse(d: Decision, step: Step, code: str, reason: str) -> None:
    d.record(f.Refused(step.id, code, reason))
    fail(d, step, reason, replace=False)


def add_successor(
    d: Decision, step: Step, role: f.Role, agent: str, reason: str | None, work: object = None
) -> None:
    """Another agent takes the step over, under the same contract."""
    name = f"{step.stem}>{len(step.children) + 1}"
    spec = changed(
        step.spec, id=name, agent=agent, after=(), when=None, fallback=None, promote=False
    )
    spec = changed(spec, input="" if work is None else work, examples=())
    d.record(f.StepAdded(name, spec, role, step.id))
    d.record(f.StepBlocked(step.id, "successor", successor=name, reason=reason))


def find_successor(d: Decision, step: Step, reason: str | None, work: object = None) -> None:
    """Asks the planner for a stand-in or, given `work`, for the receiver of a handoff."""
    name = f"{step.stem}>{len(step.children) + 1}"
    spec = changed(PlanStep(name, PLANNER, after=()), input="" if work is None else work)
    d.record(f.StepAdded(name, spec, "standin", step.id, None if work is None else "handoff"))
    d.record(f.StepBlocked(step.id, "successor", successor=name, reason=reason))


def stop(d: Decision, reason: str) -> None:
    if not d.run.stopping:
        d.record(f.RunStopping(reason))


def has_tokens(d: Decision) -> bool:
    run = d.run
    budget = run.accepted.submission.budget
    if (
        budget
        and budget.tokens
        and run.usage
        and run.usage.tokens - run.tokens_before >= budget.tokens
    ):
        stop(d, f"The run has used its budget of {budget.tokens:,} tokens.")
        return False
    return True


def wind_down(d: Decision, step: Step) -> bool:
    """Ends a step that should not go on now that the run stops, and says whether it did."""
    if step.superseded:
        cancel(d, step, "The work that it was part of is being done anew.")
    elif step.role in ("answer", "check"):
        return False
    elif step.status is Status.PENDING and not step.attempt:
        d.record(f.StepSkipped(step.id, "The run stopped first."))
    elif step.status is Status.PENDING or step.held or step.need or step.waits in ("any", "all"):
        cancel(d, step, step.retried.reason if step.retried else "The run stopped first.")
    return step.finished


def withdraw(d: Decision, step: Step, reason: str) -> None:
    if step.taken and step.status in LEASED:
        verdict = Verdict(step.taken.token, 0, reason, withdrawn=True)
        d.verdicts.append((agent_token(step.agent), step.taken.worker, verdict))


def cancel(d: Decision, step: Step, reason: str) -> None:
    """An unknown outcome stays as it is, with its scope, until an operator decides."""
    if step.finished or step.waits == "operator":
        return
    withdraw(d, step, reason)
    if step.need and step.checkpoint and (card := d.card(step.agent)) and card.kind == "a2a":
        d.abandoned.append(step)
    d.record(
        f.StepCanceled(step.id, reason, step.result or (Result(step.text) if step.text else None))
    )


def cancel_children(d: Decision, step: Step) -> None:
    for name in step.children:
        cancel(d, d.run.steps[name], f"Its parent {step.id!r} ended first.")


def abandon(d: Decision, status: RunStatus, reason: str) -> None:
    """Ends the run now, with no answer."""
    for step in d.run.steps.values():
        cancel(d, step, reason)
    d.record(f.RunEnded(status, error=reason))
