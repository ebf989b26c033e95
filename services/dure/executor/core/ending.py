"""Ends a run whose steps have all ended, with one answer."""

from dure.events import facts as f
from dure.events.base import as_text
from dure.events.cards import FINALIZER
from dure.events.errors import DureError
from dure.events.templates import expand_text
from dure.events.validation import answer_sources
from dure.events.views import RunStatus, Status
from dure.executor.core import conversation
from dure.executor.core.decision import Decision
from dure.executor.core.delegation import FORBIDDEN
from dure.executor.core.questions import NOT_APPROVED
from dure.runs import rendering
from dure.runs.state import Run, Step


def _answerable(run: Run) -> list[Step]:
    """The planned steps, and delegates whose results no parent has heard."""
    steps = []
    for step in run.steps.values():
        if step.role == "planned" and (not step.superseded or step.status is Status.FAILED):
            steps.append(step)
        elif step.role == "delegate" and step.parent:
            parent = run.steps[step.parent]
            heard = parent.requested and parent.requested.seq > step.finished_seq
            if (step.passes and not parent.passes) or (parent.passes and not heard):
                steps.append(step)
    return steps


def leaves(run: Run) -> list[Step]:
    """The results that no later result has taken in."""
    used: set[str] = set()
    steps = _answerable(run)
    for step in steps:
        if step.passes and step.result:
            used.update(step.spec.after or ())
    return [step for step in steps if step.passes and step.result and step.id not in used]


def failures(run: Run) -> list[Step]:
    return [step for step in _answerable(run) if step.error]


def no_agent(run: Run) -> str | None:
    plans = [step.result for step in run.steps.values() if step.role == "plan" and step.result]
    if run.plan or not plans:
        return None
    return str((plans[-1].output or {}).get("reason") or "No agent can help with this.")


def finish(d: Decision) -> None:
    run = d.run
    template = run.plan.answer if run.plan else None
    if template is not None and not _error(run):
        sources = [run.steps[name] for name in answer_sources(template)]
        if all(step.passes for step in sources):
            try:
                _end(d, expand_text(template, rendering.lookup(d, None)), sources)
            except DureError as error:
                d.record(f.RunEnded(RunStatus.FAILED, error=f"The plan's answer: {error}"))
            return
    results, failed = leaves(run), failures(run)
    if not results:
        lines = [f"{step.spec.title or step.id}: {step.error}" for step in failed]
        lines = [line for line in (run.stopping, *lines) if line]
        _end(d, "\n".join(lines) or "No step had anything to do.", [])
    elif len(results) == 1 and not (failed or run.stopping):
        _end(d, as_text(rendering.output(d, results[0])), results)
    else:
        conversation.add_stage(d, "answer", FINALIZER)


def take_answer(d: Decision, stage: Step) -> None:
    _end(d, as_text(rendering.output(d, stage)), leaves(d.run))


def _error(run: Run) -> str | None:
    if run.stopping or not run.failures:
        return run.stopping
    planned = (
        step for step in run.steps.values() if step.role == "planned" and not step.superseded
    )
    failed = [
        f"Step {step.id!r} failed: {step.error}" for step in planned if step.status is Status.FAILED
    ]
    return "\n".join(failed) or None


def _refused(run: Run) -> str | None:
    """A no to a step that the plan cannot do without cancels the run, as a no to the plan does."""
    lines = [
        f"Step {step.id!r} was not approved."
        for step in (run.steps.values() if run.asked else ())
        if step.role == "planned" and step.error == NOT_APPROVED and not step.passes
        if step.status is Status.SKIPPED
    ]
    return "\n".join(lines) or None


def _left_out(d: Decision) -> str | None:
    """Only the first plan is made from the request; later ones mend it."""
    stage = None if d.run.accepted.planned else d.run.steps.get("_plan")
    proposal = rendering.output(d, stage) if stage else None
    return proposal.get("left_out") if isinstance(proposal, dict) else None


def _end(d: Decision, answer: str, sources: list[Step]) -> None:
    run, error = d.run, _error(d.run)
    if left_out := _left_out(d):
        answer += f"\n\n{left_out}"
    if run.delegations:
        refusals = (one for step in run.steps.values() for one in step.refusals)
        reasons = dict.fromkeys(one.reason for one in refusals if one.code in FORBIDDEN)
        answer += "".join(
            f"\n\nA delegation was stopped. {why}" for why in reasons if why not in answer
        )
    files = dict.fromkeys(file for step in sources if step.result for file in step.result.files)
    refused = _refused(run)
    status = RunStatus.FAILED if error else RunStatus.CANCELED if refused else RunStatus.COMPLETED
    d.record(f.RunEnded(status, answer, error or refused, tuple(files)))
