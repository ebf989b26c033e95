"""How the facts about one step change it."""

from collections.abc import Callable
from typing import Any, Final

from dure.events import facts as f
from dure.events.subjects import OPERATOR
from dure.events.values import APPROVED, Usage
from dure.events.views import Status
from dure.runs import graph
from dure.runs.state import LEASED, OWN_ROLES, STAGES, Run, Step
from dure.runs.transitions import MOVES, TRANSITIONS, IllegalTransition


def apply_to_step(run: Run, step: Step, fact: f.StepFact) -> None:
    kind = type(fact)
    run.dirty[step.id] = run.touched[step.id] = None
    if kind not in MOVES:
        _HANDLERS[kind](run, step, fact)
        return
    status = TRANSITIONS[step.status].get(kind)
    if status is None:
        raise IllegalTransition(f"{kind.__name__} cannot follow {step.status} in step {step.id}")
    if step.blocked:
        _unblock(run, step, fact)
    _HANDLERS[kind](run, step, fact)
    graph.move(run, step, status, passable=type(fact) is f.StepSkipped and fact.passable)


def _unblock(run: Run, step: Step, fact: f.StepFact) -> None:
    assert step.blocked
    run.unknown -= step.blocked.waits == "operator"
    run.asking.pop(step.id, None)
    if isinstance(fact, f.StepResumed):
        if step.blocked.waits == "approval" and step.blocked.need:
            step.approved = step.blocked.need.text
        else:
            step.answers, step.resumed = (step.answers or {}) | fact.answers, True
    if step.question:
        run.left.add(step.question)
    step.blocked = step.given = step.question = None


def _hear(step: Step) -> None:
    if step.taken and step.status in LEASED:
        step.heard = step.taken.token


def _held(run: Run, step: Step, fact: f.StepHeld) -> None:
    graph.set_begun(run, step, True)
    step.held = fact


def _requested(run: Run, step: Step, fact: f.StepRequested) -> None:
    graph.set_begun(run, step, True)
    run.spent += not step.attempt and step.role not in OWN_ROLES
    step.requested, step.attempt, step.turn = fact, fact.attempt, fact.turn
    step.fresh = step.resumed = step.cut_short = False
    step.taken = step.held = step.news_at = step.turn_usage = None
    step.checkpoint_number = step.receipt_number = 0
    step.lease_until = 0.0
    if fact.digest:
        run.askers[fact.digest] = step.id


def _acknowledged(_: Run, step: Step, fact: f.StepAcknowledged) -> None:
    step.taken, step.held, step.version = fact, None, fact.version
    step.agent = fact.claimant or step.agent
    step.text, step.interrupted = "", False


def _checkpoint(run: Run, step: Step, fact: f.CheckpointSaved) -> None:
    run.has_stored |= bool(fact.checkpoint and fact.checkpoint.stored)
    step.checkpoint, step.checkpoint_number = fact.checkpoint, fact.number


def _usage(run: Run, step: Step, fact: f.UsageCounted) -> None:
    before, now = step.turn_usage or Usage(), fact.usage
    more = Usage(
        now.input_tokens - before.input_tokens,
        now.output_tokens - before.output_tokens,
        now.model_calls - before.model_calls,
    )
    step.turn_usage = now
    step.usage, run.usage = (step.usage or Usage()) + more, (run.usage or Usage()) + more


def _blocked(run: Run, step: Step, fact: f.StepBlocked) -> None:
    graph.set_begun(run, step, True)
    step.blocked, step.held, step.resumed = fact, None, False
    if fact.waits == "operator":
        run.unknown += 1
        return
    _hear(step)
    if step.answers and fact.waits != "approval":
        step.answers = {name: v for name, v in step.answers.items() if name != APPROVED.name}
    if fact.need:
        run.asked_chars += len(fact.need.text)
        step.given, run.asking[step.id] = {}, None
    if fact.successor:
        run.steps[fact.successor].followers += (step.id,)


def _owner(_: Run, step: Step, fact: f.OwnerChanged) -> None:
    step.owner = fact.owner


def _done(run: Run, step: Step, fact: f.StepDone) -> None:
    _hear(step)
    step.result, step.error, step.held, step.text = fact.result, None, None, ""
    step.interrupted = False
    if step.check and fact.source == OPERATOR:
        graph.set_begun(run, step, True)
        step.resolved = fact
    run.has_files |= bool(fact.result.files)
    run.has_stored |= bool(fact.result.stored)
    if step.role == "approve":
        run.stage = None
        run.dirty.update(dict.fromkeys(run.steps))


def _verified(_: Run, step: Step, fact: f.StepVerified) -> None:
    step.evidence = fact.evidence


def _follows_interruption(step: Step, cause: f.Cause) -> bool:
    if cause == "reopened":
        return step.interrupted or step.canceled_with_checkpoint
    return cause in ("lost", "timeout") or (cause == "later" and step.checkpoint is not None)


def _retried(run: Run, step: Step, fact: f.StepRetried) -> None:
    step.interrupted = _follows_interruption(step, fact.cause)
    if fact.cause not in ("lost", "timeout"):
        _hear(step)
    if fact.cause in ("check", "again"):
        graph.start_anew(run, step)
    if fact.cause in ("reopened", "again"):
        graph.set_begun(run, step, False)
        step.retries, step.version, step.fell_back, step.approved = (), None, False, None
        step.owner = None
    elif step.unmet:
        graph.set_begun(run, step, False)  # Under `max_parallel`, its dependency needs the place.
    if step.role in STAGES:
        run.stage = step.id
    step.retried, step.retries = fact, (*step.retries, fact.cause)
    step.fresh, step.resumed = True, False
    step.result = step.error = step.evidence = step.held = None
    step.as_dependency = step.summary = step.resolved = None


def _failed(run: Run, step: Step, fact: f.StepFailed) -> None:
    _hear(step)
    step.error, step.held = fact.error, None
    if step.role == "planned":
        run.failures += 1
        if not run.stopping:
            run.broken.append(step.id)


def _skipped(_: Run, step: Step, fact: f.StepSkipped) -> None:
    _hear(step)
    step.result = step.held = None
    step.error = fact.error


def _canceled(_: Run, step: Step, fact: f.StepCanceled) -> None:
    step.lingering |= step.status in LEASED
    if step.taken and not step.taken.repeatable:
        step.cut_short |= step.status in LEASED or step.status is Status.DONE
    step.result, step.error, step.held = fact.partial, fact.reason, None


def _dismissed(_: Run, step: Step, __: f.WorkerDismissed) -> None:
    step.lingering = True


def _stopped(_: Run, step: Step, fact: f.WorkerStopped) -> None:
    step.lingering = False
    step.heard = step.taken.token if step.taken else None
    if fact.partial and step.status is Status.CANCELED:
        step.result = fact.partial


def _refused(_: Run, step: Step, fact: f.Refused) -> None:
    step.refusals += (fact,)


_HANDLERS: Final[dict[type, Callable[[Run, Step, Any], None]]] = {
    f.StepHeld: _held,
    f.StepRequested: _requested,
    f.StepAcknowledged: _acknowledged,
    f.StepStarted: lambda *_: None,
    f.StepResumed: lambda *_: None,
    f.CheckpointSaved: _checkpoint,
    f.UsageCounted: _usage,
    f.StepBlocked: _blocked,
    f.OwnerChanged: _owner,
    f.StepDone: _done,
    f.StepVerified: _verified,
    f.StepRetried: _retried,
    f.StepFailed: _failed,
    f.StepSkipped: _skipped,
    f.StepCanceled: _canceled,
    f.WorkerDismissed: _dismissed,
    f.WorkerStopped: _stopped,
    f.Refused: _refused,
}
