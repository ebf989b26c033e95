"""`decide`: takes a run's messages, then does whatever its state calls for.

Messages only record what happened. What follows from it is worked out by looking at the steps
that changed, and looking twice does no harm, so a run that is loaded again simply goes on.
"""

from dure.events.errors import DureError, NotFound
from dure.events.views import Status
from dure.executor.core import (
    admission,
    checks,
    commands,
    conversation,
    delegation,
    failures,
    fanout,
    keys,
    leases,
    questions,
    receipts,
    stages,
    starting,
    successors,
)
from dure.executor.core.decision import Decision, Missing
from dure.executor.core.inputs import Granted, Input, Lookup, Received, Steered, Submitted, Tick
from dure.runs.state import NEVER, Step


def decide(d: Decision) -> list[Lookup]:
    """Returns the lookups that it lacks. Put their answers in `d.known` and call it again."""
    try:
        while d.inputs:
            message = d.inputs[0]
            if type(message) is Steered and d.exists and (lacking := _advance(d)):
                return lacking
            _take(d, message)
            d.inputs.popleft()
        return _advance(d) if d.exists else []
    except Missing as missing:
        return [missing.lookup]


def _take(d: Decision, message: Input) -> None:
    if type(message) is Received:
        receipts.take(d, message.sender, message.receipt)
    elif isinstance(message, Submitted | Steered):
        try:
            if isinstance(message, Submitted):
                admission.take(d, message)
            elif d.exists:
                commands.take(d, message)
            else:
                raise NotFound(f"There is no run {d.run_id!r}.")
        except DureError as error:
            d.problems[id(message)] = error.problem
    elif d.exists:
        _take_signal(d, message)


def _take_signal(d: Decision, message: Input) -> None:
    run = d.run
    if isinstance(message, Tick):
        d.expired_by = message.at if message.at >= d.world.calm_at else 0.0
        d.ticked = True
        d.resend |= message.resend
        d.announce |= run.ended is not None
        for name in [name for name, at in run.timers.items() if at <= d.now]:
            del run.timers[name]
            if name is not None:
                run.dirty[name] = None
        run.wake_at = min(run.timers.values(), default=NEVER)
    elif isinstance(message, Granted):
        keys.take(d, message)
    elif not isinstance(message, Submitted | Steered | Received):
        conversation.take_relayed(d, message.problem)


def _advance(d: Decision) -> list[Lookup]:
    run = d.run
    if d.resend:
        d.resend = False
        starting.resend_all(d)
    while True:
        if lacking := _review_changed(d):
            return lacking
        seq = run.seq
        run.timers.pop(None, None)
        stages.review(d)
        if run.seq == seq and not run.dirty:
            break
    while d.abandoned:
        starting.send_withdrawal(d, d.abandoned.pop())
    if not run.timers:
        run.wake_at = NEVER
    return []


def _review_changed(d: Decision) -> list[Lookup]:
    run = d.run
    stalled: dict[str, Lookup] = {}
    while run.dirty:
        changed, run.dirty = run.dirty, {}
        for name in changed:
            step = run.steps[name]
            run.timers.pop(name, None)
            try:
                if not step.passes or run.holdings or step.lingering:
                    _review(d, step)
            except Missing as missing:
                stalled[name] = missing.lookup
    run.dirty = dict.fromkeys(stalled)
    return list(dict.fromkeys(stalled.values()))


def _review(d: Decision, step: Step) -> None:
    if d.run.holdings:
        keys.release_unused(d, step)
    if step.lingering:
        leases.review_lingering(d, step)
    if step.finished:
        if step.open_children and not step.passes:
            failures.cancel_children(d, step)
        return
    if (d.run.stopping or step.superseded) and failures.wind_down(d, step):
        return
    try:
        _review_open(d, step)
    except DureError as error:
        failures.fail(d, step, str(error), replace=False)


def _review_open(d: Decision, step: Step) -> None:
    if step.status is Status.PENDING:
        starting.review_pending(d, step)
    elif step.status is Status.REQUESTED:
        starting.review_requested(d, step)
    elif step.status is Status.DONE:
        checks.review(d, step)
    elif step.blocked is None:
        leases.review(d, step)
    elif step.blocked.need:
        questions.review(d, step)
    elif step.blocked.waits == "successor":
        successors.review(d, step)
    elif step.blocked.waits == "items":
        fanout.review(d, step)
    elif step.blocked.waits != "operator":
        delegation.review_waiting(d, step)
