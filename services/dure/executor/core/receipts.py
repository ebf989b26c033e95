"""Takes what workers report, and refuses whatever breaks the handoff contract."""

from typing import Final

from msgspec.structs import replace

from dure.events import facts as f
from dure.events.cards import Profile
from dure.events.errors import DureError
from dure.events.subjects import agent_token
from dure.events.values import Result
from dure.events.views import Status
from dure.events.work import Failure, Receipt, Verdict
from dure.executor.core import delegation, failures, leases, questions, requests, routing
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import OwnFiles, Revision
from dure.runs.state import ACTIVE, Step

_REFUSALS_MAX: Final = 20
"""Recorded for one step, so that a confused worker cannot swell the journal."""
_PARTIAL_CHARS: Final = 32_000
_OPEN: Final = ("acknowledged", "working")


def take(d: Decision, sender: str, receipt: Receipt) -> None:
    step = d.run.steps.get(receipt.step) if d.exists else None
    if step and step.lingering and _holds(step, sender, receipt):
        _take_from_canceled(d, step, sender, receipt)
    elif step is None or receipt.token == step.heard:
        _stop(d, sender, receipt, "The step has moved on.")
    elif refusal := _refusal(step, sender, receipt):
        _refuse(d, step, sender, receipt, *refusal)
    elif step.blocked and receipt.status in _OPEN and d.now >= leases.deadline(d, step):
        _stop(d, sender, receipt, "The step has timed out.", withdrawn=True)
    else:
        try:
            _accept(d, step, sender, receipt)
        except DureError as error:
            failures.fail(d, step, str(error), replace=False)
        if receipt.confirm:
            _confirm(d, step, sender, receipt)


def _holds(step: Step, sender: str, receipt: Receipt) -> bool:
    return bool(
        step.taken and step.taken.token == receipt.token and sender == agent_token(step.agent)
    )


def _refusal(step: Step, sender: str, receipt: Receipt) -> tuple[str, str] | None:
    if sender != agent_token(step.agent) and sender not in map(agent_token, routing.offered(step)):
        return "wrong_sender", f"It came from {sender!r}, which is not the receiver."
    if receipt.attempt != step.attempt:
        return "old_attempt", f"It is for attempt {receipt.attempt}, not {step.attempt}."
    live = step.status in ACTIVE or step.waits == "operator"
    if receipt.turn != step.turn or not (live and step.requested):
        return "superseded", "Its request has been withdrawn or replaced."
    if receipt.acknowledged_at is None:
        return "no_acknowledgement", "It carries no acknowledgement."
    if step.taken:
        return (
            None
            if _holds(step, sender, receipt)
            else ("no_claim", "Another delivery has the step.")
        )
    if (step.requested.claim or not receipt.repeatable) and not _has_not_started(receipt):
        return "no_claim", "The work began without a granted claim."
    if step.spec.requires or step.version:
        profile = Profile(receipt.version, receipt.compatible, receipt.capabilities)
        if not profile.serves(step.spec.requires, None):
            return "capabilities", f"Its worker lacks one of: {', '.join(step.spec.requires)}."
        if not profile.serves((), step.version):
            return "version", f"Its worker cannot resume version {step.version!r}."
    return None


def _has_not_started(receipt: Receipt) -> bool:
    return receipt.status == "acknowledged" or bool(
        receipt.failure and receipt.failure.kind == "later"
    )


def _refuse(d: Decision, step: Step, sender: str, receipt: Receipt, code: str, reason: str) -> None:
    lost_a_race = code in ("no_claim", "superseded") and _has_not_started(receipt)
    repeated = any(one.token == receipt.token and one.code == code for one in step.refusals)
    if not (lost_a_race or repeated or len(step.refusals) >= _REFUSALS_MAX):
        d.record(f.Refused(step.id, code, reason, receipt.token))
    if code in ("capabilities", "version"):
        step.resend_at = min(step.resend_at, d.now + 0.5)
        d.run.dirty[step.id] = None
    _stop(d, sender, receipt, reason, withdrawn=step.finished and not step.passes)


def _stop(d: Decision, sender: str, receipt: Receipt, reason: str, withdrawn: bool = False) -> None:
    if receipt.confirm or receipt.status in _OPEN:
        verdict = Verdict(receipt.token, receipt.number, reason, withdrawn=withdrawn)
        d.verdicts.append((sender, receipt.worker, verdict))


def _confirm(d: Decision, step: Step, sender: str, receipt: Receipt) -> None:
    if receipt.status in _OPEN and step.status not in ACTIVE:
        _stop(d, sender, receipt, "The step has ended.", withdrawn=True)
        return
    whole = (
        requests.build(d, step, step.agent, requests.work(d, step), True) if receipt.whole else None
    )
    d.verdicts.append(
        (sender, receipt.worker, Verdict(receipt.token, receipt.number, request=whole))
    )


def _take_from_canceled(d: Decision, step: Step, sender: str, receipt: Receipt) -> None:
    step.lease_until = d.now + d.settings.lease_s
    if receipt.status not in _OPEN:
        if receipt.usage and receipt.usage != step.turn_usage:
            d.record(f.UsageCounted(step.id, receipt.usage))
        partial = receipt.result and Result(receipt.result.output, receipt.result.summary)
        d.record(f.WorkerStopped(step.id, partial))
    _stop(d, sender, receipt, step.error or "The step was withdrawn.", withdrawn=True)


def _accept(d: Decision, step: Step, sender: str, receipt: Receipt) -> None:
    if not step.taken:
        _acknowledge(d, step, sender, receipt)
    step.lease_until = d.now + d.settings.lease_s
    if receipt.status in _OPEN and (
        step.blocked or (receipt.status == "working" and step.status is Status.ACKNOWLEDGED)
    ):
        d.record(f.StepStarted(step.id))
    if receipt.checkpoint and receipt.number > step.checkpoint_number:
        d.record(f.CheckpointSaved(step.id, receipt.number, _owned(d, receipt.checkpoint)))
    if receipt.number > step.receipt_number:
        step.receipt_number = receipt.number
        if receipt.usage and receipt.usage != step.turn_usage:
            d.record(f.UsageCounted(step.id, receipt.usage))
        if receipt.text or receipt.progress != step.progress:
            _pass_on_progress(d, step, receipt)
    if receipt.delegations and receipt.status != "failed":
        delegation.take(d, step, receipt.delegations[: -1 if receipt.wait == "handoff" else None])
    if receipt.status not in _OPEN:
        _conclude(d, step, receipt)


def _acknowledge(d: Decision, step: Step, sender: str, receipt: Receipt) -> None:
    claimant = None
    if not step.agent:
        claimant = next(name for name in routing.offered(step) if agent_token(name) == sender)
    taken_at = receipt.acknowledged_at or d.now
    d.record(
        f.StepAcknowledged(
            step.id,
            receipt.worker,
            receipt.token,
            taken_at,
            receipt.repeatable,
            receipt.version,
            claimant,
        )
    )
    if step.role == "handoff" and step.parent and not d.run.steps[step.parent].owner:
        d.record(f.OwnerChanged(step.parent, step.agent))


def _pass_on_progress(d: Decision, step: Step, receipt: Receipt) -> None:
    step.progress = receipt.progress
    if receipt.text_from == len(step.text) < _PARTIAL_CHARS:
        step.text += receipt.text
    news = (step.id, step.attempt, receipt.progress, receipt.text, receipt.text_from)
    d.notices.append(f.StepProgress(*news, run=d.run.id, at=d.now))


def _conclude(d: Decision, step: Step, receipt: Receipt) -> None:
    if receipt.status == "done":
        _take_result(d, step, receipt)
    elif receipt.status == "failed":
        failures.take(d, step, receipt.failure or Failure("The agent gave no reason."))
        return
    elif receipt.need:
        questions.ask(d, step, receipt.need)
    elif receipt.wait == "handoff" and receipt.delegations:
        delegation.hand_off(d, step, receipt.delegations[-1])
    else:
        d.record(f.StepBlocked(step.id, "all" if receipt.wait == "all" else "any"))
    if receipt.remember or receipt.forget:
        d.record(f.MemoryChanged(receipt.remember, receipt.forget))


def _take_result(d: Decision, step: Step, receipt: Receipt) -> None:
    result = _owned(d, receipt.result or Result())
    contract = step.requested.contract if step.requested else None
    if contract and contract.scope:
        current = d.look_up(Revision(d.run.principal, contract.scope[0]))
        if current is not None and current != contract.revision:
            reason = f"It was made for revision {contract.revision!r}; its scope is at {current!r}."
            failures.refuse(d, step, "stale_revision", reason)
            return
        if receipt.revision:
            d.record(f.ScopeAdvanced(contract.scope[0], receipt.revision))
    failures.succeed(d, step, result)


def _owned(d: Decision, result: Result) -> Result:
    """An agent can pass on only files that belong to the run's owner."""
    if not (result.files or result.stored):
        return result
    named = (*result.files, result.stored) if result.stored else result.files
    found = d.look_up(OwnFiles(d.run.principal, d.run.user, tuple(file.id for file in named)))
    known = {file.id: file for file in found}
    stored = result.stored and known[result.stored.id]
    return replace(result, files=tuple(known[file.id] for file in result.files), stored=stored)
