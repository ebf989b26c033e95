"""The one guard between runs, as a run sees it: it wants keys, is granted them, releases them."""

from typing import Final

from dure.events import facts as f
from dure.events.errors import Invalid
from dure.events.limits import NAME_CHARS
from dure.events.templates import expand_text
from dure.events.views import RunStatus, Status
from dure.executor.core import failures
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Granted, Revision
from dure.runs import rendering
from dure.runs.state import ACTIVE, Step

BUSY: Final = "The conversation is busy with an earlier message. Send this one when that has ended."


def terms(d: Decision, step: Step) -> tuple[tuple[str, ...], str | None, str | None]:
    """The step's scopes, action and revision, with their references filled in."""
    spec = step.spec
    if not (spec.scope or spec.action):
        return (), None, None
    lookup = rendering.lookup(d, step)

    def filled(template: str) -> str:
        name = expand_text(template, lookup).strip()
        if not 0 < len(name) <= NAME_CHARS:
            raise Invalid(f"{template!r} must give a name of 1 to {NAME_CHARS} characters.")
        return name

    scopes = (spec.scope,) if isinstance(spec.scope, str) else spec.scope
    return (
        tuple(dict.fromkeys(filled(scope) for scope in scopes if scope)),
        spec.action and filled(spec.action),
        spec.revision and filled(spec.revision),
    )


def needed(d: Decision, step: Step) -> tuple[f.Key, ...]:
    scopes, action, _ = terms(d, step)
    wanted = [f.Key(f"scope:{d.run.principal}:{scope}") for scope in scopes]
    if action:
        wanted.append(f.Key(f"action:{d.run.principal}:{action}", refuse=True))
    if (card := d.card(step.agent)) and card.concurrency:
        wanted.append(f.Key(f"slot:agent:{step.agent}", card.concurrency))
    if (
        step.role == "delegate"
        and step.parent
        and (sender := d.card(d.run.steps[step.parent].agent))
    ):
        links = (link for link in sender.links if link.agent == step.agent)
        wanted += [
            f.Key(f"slot:link:{sender.name} → {step.agent}", link.concurrency) for link in links
        ][:1]
    return tuple(wanted)


def acquire(d: Decision, holder: str | None, wanted: tuple[f.Key, ...]) -> bool:
    """Whether it has them all. It asks for all that it lacks at once, so nothing deadlocks."""
    holding = d.run.holdings.get(holder)
    if holding and holding.wanted:
        return False
    held = {key.name for key in holding.held} if holding else ()
    if lacking := tuple(key for key in wanted if key.name not in held):
        d.record(f.KeysWanted(holder, lacking))
    return not lacking


def release(d: Decision, holder: str | None, prefix: str = "") -> None:
    if holding := d.run.holdings.get(holder):
        names = (key.name for key in (*holding.held, *holding.wanted))
        if released := tuple(name for name in names if name.startswith(prefix)):
            d.record(f.KeysReleased(holder, released))


def release_unused(d: Decision, step: Step) -> None:
    """A slot is kept only while a worker is busy, a scope until the outcome is known."""
    if step.id not in d.run.holdings or step.lingering or step.status in ACTIVE:
        return
    if step.finished or step.waits == "successor" or not step.begun:
        release(d, step.id)
    elif not (d.run.holdings[step.id].wanted or _about_to_start(d, step)):
        release(d, step.id, "slot:")


def _about_to_start(d: Decision, step: Step) -> bool:
    backs_off = step.retried and step.retried.not_before > d.now
    return step.status is Status.PENDING and not (step.held or backs_off)


def take(d: Decision, granted: Granted) -> None:
    run = d.run
    holding = run.holdings.get(granted.step)
    if not holding or not holding.wanted or holding.ticket != granted.ticket:
        return
    if granted.denied and granted.step:
        action = granted.denied.split(":", 2)[2]
        reason = f"Another active request has the action {action!r}."
        failures.refuse(d, run.steps[granted.step], "duplicate_action", reason)
    elif granted.denied:
        failures.abandon(d, RunStatus.FAILED, BUSY)
    else:
        scopes = [
            key.name.split(":", 2)[2] for key in holding.wanted if key.name.startswith("scope:")
        ]
        revision = d.look_up(Revision(run.principal, scopes[0])) if scopes else None
        d.record(f.KeysGranted(granted.step, granted.ticket, revision))
