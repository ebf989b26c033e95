"""Moves the run as a whole: classify, plan, work, plan again if need be, answer."""

from typing import Final

import msgspec
from msgspec.structs import replace

from dure.events import facts as f
from dure.events.cards import CLASSIFIER, FINALIZER, PLANNER
from dure.events.errors import DureError
from dure.events.plans import Plan, PlanStep
from dure.events.stages import Classification, Proposal
from dure.events.views import RunStatus, Status
from dure.executor.core import (
    admission,
    conversation,
    doubts,
    ending,
    failures,
    questions,
    starting,
    successors,
)
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import ResultsOf
from dure.runs.state import Step

_REPAIRS_MAX: Final = 1
"""The planner checks its own plans, so one refusal here is already the exception."""


def review(d: Decision) -> None:
    run = d.run
    if run.left or run.unasked:
        questions.review_run(d)
    if run.accepted.submission.budget and not (run.ended or run.stopping):
        _review_budget(d)
    if not conversation.review_turn(d) or run.ended or run.dirty:
        return
    if run.stage:
        if (stage := run.steps[run.stage]).finished:
            _conclude(d, stage)
    elif not (run.plan or run.stopping):
        _understand(d)
    elif run.broken:
        conversation.add_stage(d, "plan", PLANNER)
    elif not run.open:
        ending.finish(d)
    elif run.parked:
        starting.admit_parked(d)


def _review_budget(d: Decision) -> None:
    run = d.run
    budget = run.accepted.submission.budget
    if not (budget and budget.seconds) or run.stage == "_answer":
        return
    if d.now < run.opened_at + budget.seconds:
        d.wake(None, run.opened_at + budget.seconds)
        return
    reason = f"The run has used its budget of {budget.seconds:g} s."
    if not run.began:
        failures.abandon(d, RunStatus.FAILED, reason)
        return
    failures.stop(d, reason)
    for step in run.steps.values():
        if step.begun:
            failures.cancel(d, step, reason)


def _understand(d: Decision) -> None:
    run = d.run
    earlier = run.began.earlier if run.began else None
    if not (run.classified or run.accepted.submission.pattern):
        conversation.add_stage(d, "classify", CLASSIFIER)
    elif run.classified and run.classified.intent == "general_answer":
        conversation.add_stage(d, "answer", FINALIZER)
    elif conversation.continues(run) and earlier and earlier.unknown:
        reason = f"A step of run {earlier.id} has an unknown outcome. An operator must settle it."
        failures.abandon(d, RunStatus.FAILED, reason)
    elif not conversation.relay_pending(d):
        conversation.add_stage(d, "plan", PLANNER)


def _conclude(d: Decision, stage: Step) -> None:
    if stage.role == "plan" and (stage.passes or d.run.plan):
        _take_proposal(d, stage, successors.proposal(d, stage))
    elif not (stage.passes and stage.result):
        failures.abandon(d, RunStatus.FAILED, stage.error or "One of Dure's own steps failed.")
    elif stage.role == "classify":
        conversation.take_classification(d, msgspec.convert(stage.result.output, Classification))
    else:
        ending.take_answer(d, stage)


def _take_proposal(d: Decision, stage: Step, proposal: Proposal) -> None:
    run, reason = d.run, proposal.reason or "The planner gave no plan."
    if proposal.plan:
        try:
            plan = admission.checked_plan(d, run.principal, proposal.plan)
        except DureError as error:
            reason = f"The planner's plan is invalid: {error}"
            if stage.retries.count("check") < _REPAIRS_MAX:
                d.record(f.StepRetried(stage.id, str(error), "check"))
                return
        else:
            if not run.plan or _tries_another_way(d, plan):
                _adopt(d, plan, proposal)
                return
            reason = "The planner's new plan only leaves work out."
    if run.plan:
        d.record(f.ReplanDeclined(reason))
    elif proposal.plan:
        failures.abandon(d, RunStatus.FAILED, reason)
    else:
        conversation.add_stage(d, "answer", FINALIZER)


def _tries_another_way(d: Decision, plan: Plan) -> bool:
    """Dropping the failed steps would make a run that has failed look complete."""
    steps = d.run.steps
    return any(
        (old := steps.get(spec.id)) is None
        or old.status is Status.FAILED
        or (not old.begun and (old.spec.agent, old.spec.after) != (spec.agent, spec.after))
        for spec in plan.steps
    )


def _adopt(d: Decision, plan: Plan, proposal: Proposal) -> None:
    run = d.run
    earlier = run.began.earlier if run.began and proposal.reuse and not run.plan else None
    reusable = d.look_up(ResultsOf(earlier.id)) if earlier else {}
    if run.plan:
        kept = {spec.id for spec in plan.steps}
        for step in run.steps.values():
            if step.role == "planned" and step.id not in kept and not (step.begun or step.finished):
                d.record(f.StepSkipped(step.id, "The new plan does without it."))
        plan = replace(plan, steps=tuple(_guarded(d, spec) for spec in plan.steps))
    conversation.adopt(d, plan, proposal.request)
    for name in dict.fromkeys(proposal.reuse):
        if earlier and name in reusable and name in run.steps:
            d.record(f.StepDone(name, reusable[name], f"run {earlier.id}"))


def _guarded(d: Decision, spec: PlanStep) -> PlanStep:
    """A new plan needs a person's yes for a step that might have an effect a second time: one
    that calls an unrepeatable agent again, makes up for the failure of one, or makes up for a
    step whose delegate is in doubt. A follow-up counts what the run before it left at work."""
    card, old = d.card(spec.agent), d.run.steps.get(spec.id)
    earlier = d.run.began.earlier if d.run.began and conversation.continues(d.run) else None
    stopped = earlier and any(spec.agent in result.cut_short for result in earlier.results)
    if stopped and card and not card.repeatable:
        return replace(spec, approval=True)
    if old and old.status is not Status.FAILED and old.agent == spec.agent:
        return spec
    failed = (step for step in d.run.steps.values() if step.status is Status.FAILED)
    if any(doubts.unsettled_below(d, step) for step in failed if not step.superseded):
        return replace(spec, approval=True)
    if not card or card.repeatable:
        return spec
    ran = [step for step in d.run.steps.values() if step.taken]
    doubtful = any(
        step.agent == spec.agent
        or (step.status is Status.FAILED and (other := d.card(step.agent)) and not other.repeatable)
        for step in ran
    )
    again = doubtful or any(step.agent == spec.agent for step in d.run.replaced)
    return replace(spec, approval=True) if again else spec
