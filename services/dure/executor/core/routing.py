"""Finds the workers that can take a step, and holds it visibly while there are none."""

from typing import Final

from dure.events import facts as f
from dure.events.cards import RESERVED_NAMES
from dure.events.errors import Forbidden
from dure.events.work import ANY_QUEUE
from dure.executor.core import failures
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import FreshCards
from dure.runs.state import Step

_LOOK_AGAIN_S: Final = 20.0
"""The hub says when a worker comes online. This covers the loss of that message."""


def offered(step: Step) -> tuple[str, ...]:
    return step.added.offered if step.added else ()


def queue_for(d: Decision, step: Step) -> str | None:
    record = d.world.agents.get(step.agent)
    if record is None:
        return ANY_QUEUE if not step.agent or step.agent in RESERVED_NAMES else None
    if not record.card.allows(d.run.principal):
        raise Forbidden(f"The caller may not use the agent {step.agent!r}.")
    if not (step.spec.requires or step.version):
        return ANY_QUEUE if record.profiles else None
    able = [one for one in record.profiles if one.serves(step.spec.requires, step.version)]
    if not able:
        return None
    everyone = len(able) == len(record.profiles)
    return ANY_QUEUE if everyone else able[step.position % len(able)].queue


def is_served(d: Decision, step: Step, queue: str) -> bool:
    record = d.world.agents.get(step.agent)
    return queue == ANY_QUEUE or not record or any(one.queue == queue for one in record.profiles)


def hold(d: Decision, step: Step) -> None:
    d.look_up(FreshCards((step.agent,)))
    if not step.held:
        d.record(f.StepHeld(step.id, _reason(d, step)))
        return
    limit_s = d.settings.offline_timeout_s
    if d.now >= step.held.at + limit_s:
        failures.fail(d, step, f"After {limit_s:g} s of waiting, {_reason(d, step)}")
    else:
        d.wake(step.id, min(step.held.at + limit_s, d.now + _LOOK_AGAIN_S))


def _reason(d: Decision, step: Step) -> str:
    record, requires = d.world.agents.get(step.agent), step.spec.requires
    if record is None:
        return f"the agent {step.agent!r} is no longer registered."
    if not record.profiles and record.card.kind == "a2a":
        return (
            f"the remote agent {step.agent!r} does not answer, or no worker hosts it. "
            "A worker's log says why."
        )
    if not record.profiles:
        return (
            f"no worker of {step.agent!r} is online. "
            "Start one with `dure serve worker --agents PATH`."
        )
    if not any(profile.serves(requires, None) for profile in record.profiles):
        return (
            f"no worker of {step.agent!r} has the capabilities {', '.join(requires)}. "
            f"Start one with DURE_CAPABILITIES={','.join(requires)}."
        )
    return f"no worker runs version {step.version!r} of {step.agent!r}, or one compatible with it."
