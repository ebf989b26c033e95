"""What people do to a run: answer, cancel, retry, resolve, and give feedback."""

from dure.events import facts as f
from dure.events.base import as_text
from dure.events.commands import Answer, Cancel, Feedback, Resolve, Retry
from dure.events.errors import Conflict, Forbidden, Invalid, NotFound, suggest
from dure.events.limits import OUTPUT_LEVELS, refuse_deep
from dure.events.subjects import OPERATOR
from dure.events.values import Question, Result, excerpt
from dure.events.views import RunStatus, Status
from dure.executor.core import doubts, failures
from dure.executor.core.decision import Decision
from dure.executor.core.delegation import FORBIDDEN
from dure.executor.core.inputs import OwnFiles, Steered
from dure.runs.answers import read_answer
from dure.runs.state import Run, Step
from dure.runs.view import shown


def take(d: Decision, message: Steered) -> None:
    run, command = d.run, message.command
    if message.by not in (run.principal, OPERATOR):
        raise NotFound(f"There is no run {run.id!r}.")
    if command.id in run.commands:
        # The executor that took it may have died before it sent anything.
        d.resend = d.announce = True
        return
    match command:
        case Answer():
            _answer(d, command)
        case Cancel():
            if not run.ended:
                failures.abandon(d, RunStatus.CANCELED, command.reason or "It was canceled.")
        case Retry():
            _retry(d, command)
        case Resolve():
            _resolve(d, command, message.by)
        case Feedback():
            if command.step is not None:
                _step(run, command.step)
            d.record(f.FeedbackGiven(command.good, command.step, command.comment))
    if command.id:
        d.record(f.CommandTaken(command.id, message.by))


def _step(run: Run, name: str) -> Step:
    if name not in run.steps:
        names = (step.id for step in run.steps.values() if shown(step))
        raise NotFound(f"The run has no step {name[:200]!r}. {suggest(name[:200], names)}")
    return run.steps[name]


def _question(run: Run, question_id: str | None) -> Question:
    if not run.questions:
        raise Conflict("The run has no open question.", code="no_question")
    if question_id is None and len(run.questions) > 1:
        raise Invalid(f"Several questions are open. Name one of: {', '.join(run.questions)}.")
    if question_id is not None and question_id not in run.questions:
        detail = f"Question {question_id[:200]!r} is not open. Open: {', '.join(run.questions)}."
        raise Conflict(detail, code="no_question")
    return run.questions[question_id or next(iter(run.questions))]


def _answer(d: Decision, answer: Answer) -> None:
    run = d.run
    question = _question(run, answer.question_id)
    values = read_answer(question, answer.values, answer.text, d.now)
    files = d.look_up(OwnFiles(run.principal, run.user, answer.files)) if answer.files else ()
    kept = tuple(
        one.name for one in question.fields if one.keep and values.get(one.name) is not None
    )
    d.record(f.QuestionAnswered(question.id, values, kept, files))
    if not any(field.required for field in run.questions[question.id].fields):
        d.record(f.QuestionClosed(question.id))


def _retry(d: Decision, retry: Retry) -> None:
    run = d.run
    if not run.ended:
        raise Conflict("The run has not ended. `dure why` says what it waits for.")
    anew = _from(run, _step(run, retry.from_step)) if retry.from_step is not None else {}
    unfinished = [
        step for step in run.steps.values() if step.id not in anew and _worth_retrying(run, step)
    ]
    if run.ended.status is RunStatus.COMPLETED and not (anew or unfinished):
        raise Conflict("The run completed. To do part of it again, name the step to start from.")
    _refuse_doubtful(d, [one for step in anew.values() for one in doubts.family(run, step)])
    _refuse_doubtful(d, [one for step in unfinished for one in _given_up(run, step)])
    d.record(f.RunReopened())
    for step in anew.values():
        if step.finished and not step.superseded:
            d.record(f.StepRetried(step.id, "A person asked for it again.", "again"))
    for step in unfinished:
        if not step.superseded:
            _reopen(d, step)


def _successors(run: Run, step: Step) -> list[Step]:
    children = (run.steps[name] for name in step.children)
    return [child for child in children if child.role in ("fallback", "handoff")]


def _given_up(run: Run, step: Step) -> list[Step]:
    """The steps that had taken over from this one, unless they finished its work."""
    successors = [] if _finisher(run, step) else _successors(run, step)
    return [one for other in successors for one in doubts.family(run, other)]


def _finisher(run: Run, step: Step) -> Step | None:
    """The successor that an operator found done after the run had ended, or that leads to one."""
    if step.status is not Status.CANCELED or not (successors := _successors(run, step)):
        return None
    last = successors[-1]
    done = (last.passes and last.result) or doubts.awaits_check(last)
    return last if done or _finisher(run, last) else None


def _refuse_doubtful(d: Decision, steps: list[Step]) -> None:
    for step in steps:
        if doubts.in_doubt(d, step):
            raise Conflict(
                f"Step {step.id!r} may have had its effect, and this would do its work again. "
                f"An operator must first run: dure resolve {d.run.id} '{step.id}' done|retry|skip",
                code="unknown_outcome",
            )


def _reopen(d: Decision, step: Step) -> None:
    doubtful, partial = doubts.was_cut_short(step), step.result
    cause: f.Cause = "operator" if doubts.is_cleared(step) else "reopened"
    finisher = _finisher(d.run, step)
    unchecked = step.resolved if doubts.awaits_check(step) else None
    d.record(f.StepRetried(step.id, "A person asked for a retry.", cause))
    if unchecked:
        failures.succeed(d, step, unchecked.result, OPERATOR)
    elif finisher:
        if not finisher.passes:
            _reopen(d, finisher)
        d.record(f.StepBlocked(step.id, "successor", successor=finisher.id))
    elif doubtful:
        reason = "It had started when it was canceled, and may have had its effect."
        if partial and partial.output is not None:
            reason += f" Its output by then: {excerpt(as_text(partial.output))}"
        d.record(f.StepBlocked(step.id, "operator", reason=reason))


def _from(run: Run, first: Step) -> dict[str, Step]:
    if first.role != "planned" or first.superseded:
        raise Invalid(
            f"Step {first.id!r} is not in the plan. Name the planned step that it is part of."
        )
    steps, queue = {first.id: first}, [first]
    for step in queue:
        for name in step.dependants:
            if name not in steps:
                steps[name] = run.steps[name]
                queue.append(steps[name])
    return steps


def _worth_retrying(run: Run, step: Step) -> bool:
    if not step.finished or step.passes or step.superseded:
        return False
    if step.role == "approve":
        return step is [one for one in run.steps.values() if one.role == "approve"][-1]
    if step.role in ("item", "delegate") and step.parent:
        refused = any(refusal.code in FORBIDDEN for refusal in step.refusals)
        return not refused and _worth_retrying(run, run.steps[step.parent])
    return step.role == "planned"


def _resolve(d: Decision, resolve: Resolve, by: str) -> None:
    if by != OPERATOR:
        raise Forbidden("Only an operator can settle an unknown outcome.")
    step = _step(d.run, resolve.step)
    if step.waits != "operator" and not (d.run.ended and doubts.in_doubt(d, step)):
        raise Conflict(f"The outcome of step {step.id!r} is not unknown: it is {step.status}.")
    refuse_deep(resolve.output, "The output", OUTPUT_LEVELS)
    if resolve.choice == "retry":
        d.record(f.StepRetried(step.id, "An operator chose to run it again.", "operator"))
    elif step.finished:
        d.record(f.StepRetried(step.id, "An operator settled it.", "reopened"))
    if resolve.choice == "skip":
        d.record(f.StepSkipped(step.id, "An operator skipped it.", True, "An operator skipped it."))
    elif resolve.choice == "done":
        failures.succeed(d, step, Result(resolve.output), OPERATOR)
    if d.run.ended:
        failures.cancel(d, step, "The run has ended. Retry the run to go on.")
