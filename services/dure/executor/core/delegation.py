"""Work that steps hand on: who may get it, how deep it may go, and when the parent wakes."""

import re
from hashlib import sha256
from typing import Final

from msgspec.structs import replace

from dure.events import facts as f
from dure.events.base import as_text
from dure.events.cards import Card
from dure.events.errors import suggest
from dure.events.limits import refuse_deep
from dure.events.plans import LEAD, PlanStep
from dure.events.stages import PlanTask
from dure.events.work import Delegation, Peer, StepResult
from dure.executor.core import context, failures
from dure.executor.core.decision import Decision
from dure.runs import rendering
from dure.runs.state import Run, Step

PATTERN: Final = "orchestrate:"
"""As a delegation's agent, before a pattern's name: `lead` runs it with the step's peers."""
WAKE_S: Final = 2.0
FORBIDDEN: Final = ("mode", "depth")
"""The codes of refused delegations."""
_PEERS_SHOWN: Final = 64
_PLAIN_KEY: Final = re.compile(r"[\w-]{1,64}")


def visited(run: Run, step: Step) -> tuple[str, ...]:
    """This step's agent, then those that the work has passed through."""
    agents = [step.agent]
    while step.parent and (step.role == "handoff" or step.spec.network):
        step = run.steps[step.parent]
        agents.append(step.agent)
    return tuple(dict.fromkeys(agents))


def reachable(d: Decision, step: Step, card: Card | None) -> list[str]:
    """The agents that the step's mode lets it delegate to, besides copies of itself."""
    if step.spec.members:
        names = list(step.spec.members)
    elif step.spec.network:
        names = list(d.world.agents)
    elif card and card.team:
        names = [name for name, one in d.world.agents.items() if one.card.team == card.team]
    elif card and card.links:
        names = [link.agent for link in card.links]
    else:
        return []
    barred = visited(d.run, step) if step.spec.network else (step.agent,)
    return [name for name in names if name not in barred and d.may_use(name)]


def peers(d: Decision, step: Step, card: Card | None) -> tuple[Peer, ...]:
    if not (step.spec.members or step.spec.network or (card and card.mode != "spawn")):
        return ()
    names = reachable(d, step, card)[: None if step.spec.members else _PEERS_SHOWN]
    return tuple(Peer(name, d.world.agents[name].card.description) for name in names)


def delegates(run: Run, step: Step) -> dict[str, StepResult]:
    children = (run.steps[name] for name in step.children)
    return {
        child.added.key: context.whole(child)
        for child in children
        if child.role == "delegate" and child.added and child.added.key is not None
    }


def _child_id(step: Step, key: str) -> str:
    return (
        f"{step.stem}/{key if _PLAIN_KEY.fullmatch(key) else sha256(key.encode()).hexdigest()[:12]}"
    )


def take(d: Decision, step: Step, delegations: tuple[Delegation, ...]) -> None:
    for delegation in delegations:
        if _child_id(step, delegation.key) in d.run.steps:
            continue
        if not _has_room(d):
            return
        refuse_deep(delegation.input, "A delegation's input")
        _add(d, step, delegation)


def _has_room(d: Decision) -> bool:
    limit = d.settings.delegations_max
    if d.run.delegations >= limit:
        failures.stop(d, f"Agents have handed work on {limit:,} times, which is the limit.")
    return not d.run.stopping


def _add(d: Decision, step: Step, delegation: Delegation) -> None:
    card, spec = d.card(step.agent), step.spec
    allowed = reachable(d, step, card)
    spawns = not (spec.members or spec.network) and (card is None or card.mode == "spawn")
    named = delegation.agent or (step.agent if spawns else "")
    agent, offered = (named, ()) if named else _put_on_board(d, allowed)
    name = _child_id(step, delegation.key)
    earlier = [_child_id(step, key) for key in delegation.after]
    child = PlanStep(
        name,
        agent,
        delegation.title,
        delegation.input,
        tuple(dict.fromkeys(other for other in earlier if other in d.run.steps)),
        members=spec.members if spec.network else (),
        network=spec.network,
    )
    if orchestrates := bool(allowed) and agent.startswith(PATTERN):
        task = {"pattern": agent.removeprefix(PATTERN), "task": delegation.input}
        child = replace(child, agent=LEAD, input=task, members=tuple(allowed), network=False)
    team = card.team if card else step.added.team if step.added else None
    d.record(f.StepAdded(name, child, "delegate", step.id, delegation.key, None, team, offered))
    permitted = agent in allowed or offered or (spawns and agent == step.agent)
    if step.depth >= d.settings.delegation_depth:
        limit = d.settings.delegation_depth
        _forbid(
            d, name, "depth", f"{step.agent!r} may not delegate: the limit is {limit} levels deep."
        )
    elif not (permitted or orchestrates):
        _forbid(d, name, "mode", _not_permitted(step, agent, allowed))
    elif len(child.after or ()) < len(set(earlier)):
        _forbid(d, name, "mode", "It comes after a key that has not been delegated.")


def _put_on_board(d: Decision, members: list[str]) -> tuple[str, tuple[str, ...]]:
    """Members race for a task. One that needs approval or has a limit cannot, so is assigned."""
    records = [d.world.agents[name] for name in members]
    records = [one for one in records if one.online] or records
    free = tuple(
        one.card.name for one in records if not (one.card.approval or one.card.concurrency)
    )
    return ("", free) if free or not records else (records[0].card.name, ())


def _not_permitted(step: Step, agent: str, allowed: list[str]) -> str:
    hint = suggest(agent, allowed) if allowed else "It has no team or links, or none that is left."
    return f"{step.agent!r} may not hand work to {agent[:200] or 'others'!r}. {hint}"


def _forbid(d: Decision, name: str, code: str, reason: str) -> None:
    d.record(f.Refused(name, code, reason))
    d.record(f.StepFailed(name, reason))


def hand_off(d: Decision, step: Step, delegation: Delegation) -> None:
    refuse_deep(delegation.input, "A handoff's input")
    been = visited(d.run, step)
    verifier = step.check.verifier if step.check else None
    allowed = [
        name for name in reachable(d, step, d.card(step.agent)) if name not in (*been, verifier)
    ]
    if not _has_room(d):
        failures.fail(d, step, d.run.stopping or "")
    elif delegation.agent is None and allowed:
        failures.find_successor(d, step, None, delegation.input)
    elif delegation.agent in allowed and delegation.agent:
        failures.add_successor(d, step, "handoff", delegation.agent, None, delegation.input)
    else:
        failures.refuse(d, step, "mode", _not_permitted(step, delegation.agent or "", allowed))


def standin_task(d: Decision, search: Step, step: Step) -> PlanTask:
    """What the planner is asked on a step's behalf."""
    run = d.run
    if search.added and search.added.key == "handoff":
        been = visited(run, step)
        allowed = [name for name in reachable(d, step, d.card(step.agent)) if name not in been]
        progress = tuple(StepResult(step.id, agent, "done") for agent in been)
        return PlanTask(
            as_text(search.spec.input), "fallback", agents=tuple(allowed), progress=progress
        )
    failed = StepResult(
        step.id, step.agent, "failed", error=step.blocked.reason if step.blocked else None
    )
    text = as_text(rendering.step_input(d, step))
    return PlanTask(text, "fallback", agents=run.accepted.submission.agents, progress=(failed,))


def review_waiting(d: Decision, step: Step) -> None:
    """Results that end close together wake the parent once."""
    if step.open_children:
        if step.waits == "all" or step.news_at is None:
            return
        if d.now < step.news_at + WAKE_S:
            d.wake(step.id, step.news_at + WAKE_S)
            return
    d.record(f.StepResumed(step.id))
