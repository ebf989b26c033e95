"""Accepts a submission, and any plan, only if it is valid."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from dure.events import facts as f
from dure.events.commands import Submission
from dure.events.errors import Conflict, Invalid, suggest
from dure.events.limits import refuse_deep
from dure.events.patterns import pipeline
from dure.events.plans import Plan
from dure.events.validation import InvalidPlan, validate
from dure.executor.core import conversation, keys
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Ahead, FreshCards, OwnFiles, Submitted


class Usable(Collection[str]):
    """The names of the agents that a principal may use."""

    def __init__(self, d: Decision, principal: str) -> None:
        self._agents, self._principal = d.world.agents, principal

    def __contains__(self, name: object) -> bool:
        record = self._agents.get(str(name))
        return record is not None and record.card.allows(self._principal)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._agents if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def take(d: Decision, message: Submitted) -> None:
    if d.exists:
        d.notices.append(d.run.accepted)
        d.announce = True
        return
    principal, submission = message.principal, message.submission
    _check(d, principal, submission)
    plan = submission.plan and checked_plan(d, principal, submission.plan)
    own = OwnFiles(principal, submission.user, submission.files)
    d.record(
        f.RunAccepted(
            principal,
            replace(submission, plan=None),
            message.lane,
            message.traceparent,
            message.caller_span,
            d.look_up(own) if submission.files else (),
            planned=plan is not None,
        )
    )
    if plan:
        conversation.adopt(d, plan)


def _check(d: Decision, principal: str, submission: Submission) -> None:
    if submission.plan is None and not ((submission.text or "").strip() or submission.files):
        raise Invalid("A submission needs a `text` that is not empty, or a `plan`.")
    if submission.metadata:
        refuse_deep(submission.metadata, "`metadata`")
    if submission.pattern is not None:
        if submission.plan:
            raise Invalid("Give a `plan` or a `pattern`, not both.")
        pipeline(submission.pattern)
    if submission.agents:
        usable = Usable(d, principal)
        if unknown := tuple(name for name in submission.agents if name not in usable):
            d.look_up(FreshCards(unknown))
            detail = f"The agent {unknown[0][:200]!r} is not registered."
            raise Invalid(f"{detail} {suggest(unknown[0][:200], usable)}", code="unknown_agent")
    if submission.when_busy == "reject" and submission.conversation_id:
        turn = conversation.turn_name(principal, submission.user, submission.conversation_id)
        if d.look_up(Ahead(turn, d.now)):
            raise Conflict(keys.BUSY, code="busy")


def checked_plan(d: Decision, principal: str, plan: Plan) -> Plan:
    try:
        return validate(plan, Usable(d, principal))
    except InvalidPlan as error:
        if error.code == "unknown_agent":
            # It may have registered a moment ago.
            named = {
                name
                for step in plan.steps
                for name in (
                    step.agent,
                    step.fallback,
                    step.check and step.check.verifier,
                    *step.members,
                )
                if isinstance(name, str)
            }
            d.look_up(FreshCards(tuple(sorted(named))))
        raise
