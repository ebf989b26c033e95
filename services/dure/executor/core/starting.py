"""Takes a step from pending to requested, and sees that its request reaches a worker."""

from hashlib import blake2b
from heapq import heappop, heappush
from typing import Any, Final

from msgspec.structs import replace

from dure.events import facts as f
from dure.events.base import as_text, encode
from dure.events.cards import Card
from dure.events.errors import DureError
from dure.events.limits import INLINE_BYTES
from dure.events.plans import USER
from dure.events.templates import holds
from dure.events.values import Need, Result
from dure.events.views import Status
from dure.events.work import ANY_QUEUE, Contract, StepRequest, StepResult
from dure.executor.core import (
    context,
    doubts,
    failures,
    keys,
    questions,
    requests,
    routing,
)
from dure.executor.core.decision import Decision, Dispatch
from dure.runs import rendering
from dure.runs.state import OWN_ROLES, Run, Step

_RESEND_S: Final = 5.0
_RESEND_MAX_S: Final = 45.0
_RENDERED_BYTES: Final = 32_000_000

Work = tuple[Any, tuple[StepResult, ...]]


def review_pending(d: Decision, step: Step) -> None:
    run = d.run
    if not run.began or step.lingering:
        return
    if step.role == "planned" and not step.begun and frozen(run):
        return
    if step.doomed:
        d.record(f.StepSkipped(step.id, "A step that it needs did not succeed."))
    elif step.unmet or (d.rendered_bytes and _put_off(d, step)):
        return
    elif step.retried and step.retried.not_before > d.now:
        d.wake(step.id, step.retried.not_before)
    elif step.role == "planned" and not step.begun and run.plan and run.plan.max_parallel:
        heappush(run.parked, (step.position, step.id))
    else:
        start(d, step)


def frozen(run: Run) -> bool:
    """No planned step begins while the plan is being mended or approved."""
    return bool(run.broken) or run.stage is not None


def admit_parked(d: Decision) -> None:
    """Under `max_parallel`, steps begin in the plan's order."""
    run = d.run
    limit = run.plan.max_parallel if run.plan else None
    while run.parked and not (frozen(run) or run.dirty) and (not limit or run.busy < limit):
        step = run.steps[run.parked[0][1]]
        if step.status is Status.PENDING and not (step.begun or step.unmet or _put_off(d, step)):
            try:
                start(d, step)
            except DureError as error:
                failures.fail(d, step, str(error), replace=False)
        heappop(run.parked)


def start(d: Decision, step: Step) -> None:
    spec = step.spec
    if spec.when and not step.begun and not holds(spec.when, rendering.lookup(d, step)):
        d.record(f.StepSkipped(step.id, "Its condition does not hold.", passable=True))
    elif spec.for_each is not None:
        d.record(f.StepBlocked(step.id, "items"))
    elif step.agent == USER:
        _ask_the_person(d, step)
    elif (queue := routing.queue_for(d, step)) is None:
        routing.hold(d, step)
    else:
        _start_agent(d, step, queue)


def _ask_the_person(d: Decision, step: Step) -> None:
    if step.role == "approve":
        questions.ask(d, step, Need(questions.plan_text(d.run), kind="approval"))
    elif not step.resumed:
        questions.ask(d, step, Need(as_text(rendering.step_input(d, step)), step.spec.fields))
    else:
        answers = step.answers or {}
        failures.succeed(d, step, Result(answers if step.spec.fields else answers["answer"]), USER)


def _start_agent(d: Decision, step: Step, queue: str) -> None:
    run, card = d.run, d.card(step.agent)
    work = requests.work(d, step)
    if step.fresh and (text := questions.approval_text(d, step, card, work)) not in (
        None,
        step.approved,
    ):
        questions.ask(d, step, Need(text or "", kind="approval"), "approval")
        return
    digest = _digest(d, step, card, work)
    first = run.steps[run.askers[digest]] if digest in run.askers else None
    if first and first.begun and not first.generation and (first.result or not first.finished):
        d.record(f.StepBlocked(step.id, "successor", successor=first.id))
    elif not _within_budget(d, step):
        return
    elif not (wanted := keys.needed(d, step)) or keys.acquire(d, step.id, wanted):
        _request(d, step, queue, work, digest)


def _digest(d: Decision, step: Step, card: Card | None, work: Work) -> str | None:
    run, spec = d.run, step.spec
    if (
        not (card and card.repeatable)
        or step.attempt
        or step.role not in ("planned", "item", "delegate")
    ):
        return None
    if spec.check or spec.scope or spec.action or spec.approval or spec.members or spec.network:
        return None
    shown = [spec.context, context.dependencies(run, step), context.files(run, step, card)]
    same = [step.agent, work[0], shown, spec.deliverable, spec.requires, step.depth]
    data = encode(same)
    d.rendered_bytes += len(data)
    return blake2b(data, digest_size=12).hexdigest()


def _within_budget(d: Decision, step: Step) -> bool:
    budget = d.run.accepted.submission.budget
    if not budget or step.role in OWN_ROLES:
        return True
    if budget.steps and not step.attempt and d.run.spent >= budget.steps:
        failures.stop(d, f"The run has used its budget of {budget.steps:,} steps.")
        return False
    return failures.has_tokens(d)


def _request(d: Decision, step: Step, queue: str, work: Work, digest: str | None = None) -> None:
    run, contract = d.run, _contract(d, step)
    if contract and step.revision and contract.revision != step.revision:
        reason = f"It is for revision {contract.revision!r}, but its scope is at {step.revision!r}."
        failures.refuse(d, step, "stale_revision", reason)
        return
    if not step.fresh and step.turn + 1 >= d.settings.turns_max:
        failures.fail(d, step, f"It has taken {d.settings.turns_max} turns, which is the limit.")
        return
    sender = (
        run.steps[step.parent].agent
        if step.parent and step.role in ("delegate", "handoff")
        else None
    )
    d.record(
        f.StepRequested(
            step.id,
            step.agent,
            step.attempt + step.fresh,
            0 if step.fresh else step.turn + 1,
            sender or "executor",
            sender if step.role == "delegate" else None,
            claim=not doubts.may_repeat(d, step)
            or step.id in run.holdings
            or bool(step.spec.requires or step.version),
            queue=queue,
            contract=contract,
            digest=digest,
        )
    )
    _send(d, step, work, again=False)
    del run.dirty[step.id]  # All that is left to do is to watch that it arrives.


def _contract(d: Decision, step: Step) -> Contract | None:
    spec = step.spec
    if not (
        spec.deliverable
        or spec.scope
        or spec.action
        or step.check
        or spec.requires
        or spec.fallback
    ):
        return None
    scopes, action, revision = keys.terms(d, step)
    revision = revision or step.revision
    return Contract(
        spec.deliverable, scopes, revision, action, step.check, spec.requires, spec.fallback
    )


def _send(d: Decision, step: Step, work: Work, *, again: bool) -> None:
    """A request that is sent again may be running already, so it must be claimed."""
    requested = step.requested
    assert requested
    for agent in (step.agent,) if step.agent else routing.offered(step):
        request = requests.build(d, step, agent, work, again or requested.claim)
        _dispatch(d, step, request, requested.queue)
    step.resend_at = d.now + min(max(d.now - requested.at, _RESEND_S), _RESEND_MAX_S)
    d.wake(step.id, step.resend_at)


def _dispatch(d: Decision, step: Step, request: StepRequest, queue: str) -> None:
    data = encode(request)
    d.rendered_bytes += len(data)
    if len(data) > INLINE_BYTES:
        # The worker gets the rest with its claim.
        required = [getattr(request, name) for name in request.__struct_fields__[:10]]
        data = encode(replace(StepRequest(*required), oversize=True))
    name = f"{request.run}-{step.position}-{request.attempt}-{request.turn}"
    d.dispatches.append(Dispatch(request.agent, queue, name, data))


def send_withdrawal(d: Decision, step: Step) -> None:
    """Sent once and never answered: it only spares the remote agent a wait."""
    request = requests.build(d, step, step.agent, ("", ()), False)
    _dispatch(d, step, replace(request, turn=step.turn + 1, withdrawn=True), ANY_QUEUE)


def _put_off(d: Decision, step: Step) -> bool:
    """One decision renders only so much, so that no run takes the executor's memory or time."""
    if d.rendered_bytes > _RENDERED_BYTES:
        d.wake(step.id, d.now)
    return d.rendered_bytes > _RENDERED_BYTES


def review_requested(d: Decision, step: Step) -> None:
    requested = step.requested
    assert requested
    step.resend_at = step.resend_at or requested.at + _RESEND_S
    if step.resend_at > d.now:
        d.wake(step.id, step.resend_at)
        return
    if _put_off(d, step):
        return
    queue = routing.queue_for(d, step)
    if queue is None:
        routing.hold(d, step)
        return
    work = requests.work(d, step)
    if queue not in (requested.queue, ANY_QUEUE) or not routing.is_served(d, step, requested.queue):
        _request(d, step, queue, work)
        return
    if step.held:
        d.record(replace(requested))
    _send(d, step, work, again=True)


def resend_all(d: Decision) -> None:
    for step in d.run.steps.values():
        if step.status is Status.REQUESTED or step.held:
            step.resend_at = d.now
            d.run.dirty[step.id] = None
