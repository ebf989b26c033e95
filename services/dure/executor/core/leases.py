"""The one lease, and a step's time limit."""

from dure.events import facts as f
from dure.executor.core import failures
from dure.executor.core.decision import Decision
from dure.runs.state import Step


def timeout_s(d: Decision, step: Step) -> float:
    card = d.card(step.agent)
    return step.spec.timeout_s or (card.timeout_s if card else None) or d.settings.step_timeout_s


def deadline(d: Decision, step: Step) -> float:
    assert step.taken
    return step.taken.at + timeout_s(d, step)


def _expired(d: Decision, step: Step) -> bool:
    # A run that was just loaded gets a whole lease, as its heartbeats went to someone else.
    step.lease_until = step.lease_until or d.now + d.settings.lease_s
    if step.lease_until <= d.expired_by:
        return True
    d.wake(step.id, max(step.lease_until, d.world.calm_at))
    return False


def review(d: Decision, step: Step) -> None:
    if _expired(d, step):
        failures.interrupted(d, step, "Its worker stopped answering.", "lost")
    elif d.now >= deadline(d, step):
        reason = f"{f.TIMED_OUT} of {timeout_s(d, step):g} s."
        failures.withdraw(d, step, reason)
        if step.taken and step.taken.repeatable and (step.spec.scope or step.spec.action):
            d.record(f.WorkerDismissed(step.id))
        failures.interrupted(d, step, reason, "timeout")
    else:
        d.wake(step.id, deadline(d, step))


def review_lingering(d: Decision, step: Step) -> None:
    if _expired(d, step):
        d.record(f.WorkerStopped(step.id))
