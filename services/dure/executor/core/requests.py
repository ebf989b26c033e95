"""Builds the request for a step's current turn. The same state always gives the same request."""

from typing import Any

from dure.events.cards import ALL_SHOWN
from dure.events.plans import Plan
from dure.events.stages import CheckTask, ClassifyTask, FinalizeTask, PlanTask
from dure.events.work import StepRequest, StepResult
from dure.executor.core import context, conversation, delegation, ending
from dure.executor.core.decision import Decision
from dure.runs import rendering
from dure.runs.state import Run, Step
from dure.runs.view import shown


def work(d: Decision, step: Step) -> tuple[Any, tuple[StepResult, ...]]:
    """The step's input and the results that go with it."""
    run = d.run
    if step.role in ("planned", "item", "delegate", "handoff", "fallback"):
        return rendering.step_input(d, step), context.results(run, step)
    if step.role == "answer":
        return _finalize_task(run), tuple(context.whole(leaf) for leaf in ending.leaves(run))
    if step.role == "classify":
        return _classify_task(run), ()
    if step.role == "plan":
        return _plan_task(run, step), ()
    assert step.parent
    parent = run.steps[step.parent]
    if step.role == "standin":
        return delegation.standin_task(d, step, parent), ()
    assert parent.check and parent.result
    output = rendering.output(d, parent)
    return CheckTask(
        parent.id, parent.check, output, parent.result.files, parent.spec.deliverable
    ), ()


def build(
    d: Decision, step: Step, agent: str, given: tuple[Any, tuple[StepResult, ...]], claim: bool
) -> StepRequest:
    run, spec, card = d.run, step.spec, d.card(agent)
    assert step.requested and run.began
    sees = card.shown if card else ALL_SHOWN
    retried = step.retried.cause if step.retried else None
    checked = run.steps[step.parent].result if step.role == "check" and step.parent else None
    return StepRequest(
        run.id,
        step.id,
        agent,
        step.attempt,
        step.turn,
        run.accepted.lane,
        d.now,
        run.accepted.principal,
        run.accepted.traceparent,
        d.settings.lease_s,
        given[0],
        claim=claim,
        generation=step.generation,
        version=step.version,
        user=run.accepted.submission.user,
        conversation_id=run.conversation_id,
        title=spec.title,
        contract=step.requested.contract,
        request=run.request if "request" in sees else "",
        results=given[1] if "results" in sees else (),
        parameters=dict(run.parameters) if "parameters" in sees else {},
        memory=run.memory if "memory" in sees else (),
        history=run.began.history if "history" in sees and card and not step.depth else (),
        files=checked.files if checked else context.files(run, step, card),
        examples=spec.examples,
        checkpoint=step.checkpoint,
        answers=step.answers or {},
        feedback=step.retried.reason if step.retried and retried == "check" else None,
        resolution="retry" if retried == "operator" and not step.turn else None,
        delegates=delegation.delegates(run, step) if step.children else {},
        peers=delegation.peers(d, step, card),
        depth=step.depth,
        visited=delegation.visited(run, step) if spec.network else None,
        interrupted=retried in ("lost", "timeout", "later"),
    )


def _classify_task(run: Run) -> ClassifyTask:
    assert run.began
    earlier = run.began.earlier
    agents = tuple(dict.fromkeys(step.agent for step in earlier.plan.steps)) if earlier else ()
    return ClassifyTask(
        run.request, run.began.history, run.began.questions, agents, bool(run.files)
    )


def _plan_task(run: Run, step: Step) -> PlanTask:
    assert run.began
    submission, plan = run.accepted.submission, run.plan
    so_far = [
        context.brief(one) for one in run.steps.values() if one.role == "planned" and shown(one)
    ]
    return PlanTask(
        run.request,
        "replan" if plan else "plan",
        run.began.history,
        run.files,
        submission.agents,
        submission.pattern,
        submission.promote,
        run.began.earlier if conversation.continues(run) and not plan else None,
        Plan(plan.steps, plan.answer, plan.max_parallel) if plan else None,
        (*run.replaced, *so_far),
        step.retried.reason if step.retried and step.retried.cause == "check" else None,
    )


def _finalize_task(run: Run) -> FinalizeTask:
    assert run.began
    failures = tuple(context.brief(step) for step in ending.failures(run))
    return FinalizeTask(
        run.request, run.began.history, failures, run.stopping, ending.no_agent(run)
    )
