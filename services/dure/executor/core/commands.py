"""What people do to a run: answer, cancel, retry, resolve, and give feedback."""

from dure.events import facts as f
from dure.events.commands import Answer, Cancel, Feedback, Resolve, Retry
from dure.events.errors import Conflict, Forbidden, Invalid, NotFound, suggest
from dure.events.limits import OUTPUT_LEVELS, refuse_deep
from dure.events.subjects import OPERATOR
from dure.events.values import Question, Result
from dure.events.views import RunStatus, Status
from dure.executor.core import failures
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
    d.record(f.RunReopened())
    for step in anew.values():
        if step.finished and not step.superseded:
            d.record(f.StepRetried(step.id, "A person asked for it again.", "again"))
    for step in unfinished:
        if not step.superseded:
            d.record(f.StepRetried(step.id, "A person asked for a retry.", "reopened"))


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
    if step.status is not Status.BLOCKED or step.waits != "operator":
        raise Conflict(f"The outcome of step {step.id!r} is not unknown: it is {step.status}.")
    if resolve.choice == "skip":
        d.record(f.StepSkipped(step.id, "An operator skipped it.", True, "An operator skipped it."))
    elif resolve.choice == "done":
        refuse_deep(resolve.output, "The output", OUTPUT_LEVELS)
        failures.succeed(d, step, Result(resolve.output), OPERATOR)
    else:
        d.record(f.StepRetried(step.id, "An operator chose to run it again.", "operator"))
    if d.run.ended:
        failures.cancel(d, step, "The run has ended. Retry the run to go on.")
