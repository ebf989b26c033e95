"""A step that waits for another's result: a stand-in's, a handoff's, or an identical step's."""

import msgspec

from dure.events import facts as f
from dure.events.stages import Proposal
from dure.events.work import Delegation
from dure.executor.core import delegation, failures
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import FreshCards
from dure.runs import rendering
from dure.runs.state import Step


def review(d: Decision, step: Step) -> None:
    assert step.blocked and step.blocked.successor
    other, reason = d.run.steps[step.blocked.successor], step.blocked.reason
    if not other.finished:
        return
    if other.role == "standin":
        _take_proposal(d, step, other, reason)
    elif other.passes and other.result:
        if other.owner and other.owner != step.owner:
            d.record(f.OwnerChanged(step.id, other.owner))
        failures.succeed(d, step, other.result, other.id)
        if step.check and other.evidence:
            d.record(f.StepVerified(step.id, other.evidence))
    else:
        error = other.error or "It was skipped."
        failures.fail(
            d,
            step,
            f"{reason} Its fallback {other.agent!r} failed too: {error}" if reason else error,
        )


def proposal(d: Decision, step: Step) -> Proposal:
    """What a planner's step came to."""
    if not (step.passes and step.result):
        return Proposal(reason=step.error or "The planner did not answer.")
    try:
        return msgspec.convert(rendering.output(d, step), Proposal)
    except msgspec.ValidationError as error:
        return Proposal(reason=f"The planner's answer cannot be read: {error}")


def _take_proposal(d: Decision, step: Step, search: Step, reason: str | None) -> None:
    found = proposal(d, search)
    agent = found.fallback
    if agent and not d.card(agent):
        d.look_up(FreshCards((agent,)))
    verifier = step.check.verifier if step.check else None
    if not agent or not d.may_use(agent) or agent == verifier:
        failures.fail(d, step, reason or found.reason or "No other agent can take it over.")
    elif search.added and search.added.key == "handoff":
        delegation.hand_off(d, step, Delegation("handoff", search.spec.input, agent))
    else:
        failures.add_successor(d, step, "fallback", agent, reason)
