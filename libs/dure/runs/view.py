"""A run as callers see it."""

from dure.events.cards import CHECKER
from dure.events.views import RunView, StepView
from dure.runs.state import STAGES, Run, Step
from dure.runs.why import why

_HIDDEN = STAGES | {"standin"}


def shown(step: Step) -> bool:
    return step.role not in _HIDDEN and step.agent != CHECKER


def view(run: Run) -> RunView:
    accepted, ended, classified = run.accepted, run.ended, run.classified
    return RunView(
        run.id,
        run.conversation_id,
        run.status,
        ended.answer if ended else None,
        accepted.traceparent[3:35],
        tuple([_step_view(step) for step in run.steps.values() if shown(step)]),
        tuple(run.questions.values()),
        run.seq,
        accepted.principal,
        accepted.at,
        request=accepted.submission.text or "",
        traceparent=accepted.traceparent,
        submission_id=accepted.submission.id,
        user=accepted.submission.user,
        metadata=accepted.submission.metadata,
        intent=classified.intent if classified else None,
        resumed=classified.resumes if classified and ended and not ended.answer else None,
        waiting=None if ended and not run.unknown else why(run),
        error=ended.error if ended else None,
        files=ended.files if ended else (),
        usage=run.usage,
        ended_at=ended.at if ended else None,
    )


def _step_view(step: Step) -> StepView:
    result, spec = step.result, step.spec
    return StepView(
        step.id,
        step.agent,
        step.status,
        step.attempt,
        result.output if result else None,
        spec.title,
        spec.after or (),
        step.added.parent if step.added else None,
        step.owner,
        result.summary if result else None,
        result.stored if result else None,
        result.files if result else (),
        step.blocked.reason if step.blocked else step.error,
        step.evidence,
        step.blocked is not None and step.blocked.waits == "operator",
        step.usage,
    )
