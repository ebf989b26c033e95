"""A run's place in its conversation: its turn, its background, and messages that answer."""

from typing import Final

from dure.events import facts as f
from dure.events.base import as_text
from dure.events.commands import Answer, Cancel, Steering
from dure.events.errors import Invalid, Problem
from dure.events.plans import USER, Plan, PlanStep
from dure.events.stages import Classification
from dure.events.views import RunStatus
from dure.executor.core import keys
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Ahead, Background, Steered
from dure.runs.answers import read_answer
from dure.runs.state import Run

_RELAY_AGAIN_S: Final = 2.0


def turn_name(principal: str, user: str | None, conversation_id: str) -> str:
    return f"turn:{principal}:{as_text([user, conversation_id])}"


def review_turn(d: Decision) -> bool:
    """Whether the run has begun. While it waits for a person, later messages may pass it."""
    run = d.run
    submission = run.accepted.submission
    if submission.conversation_id or not run.accepted.planned:
        if run.ended or run.status is RunStatus.BLOCKED:
            keys.release(d, None)
            return True
        name = turn_name(run.principal, run.user, run.conversation_id)
        turn = f.Key(name, refuse=submission.when_busy == "reject" and not run.began)
        if not (submission.conversation_id or run.began or run.holdings):
            # It opens a conversation of its own, in which nobody can be ahead of it.
            d.record(f.KeysWanted(None, (turn,)))
            d.record(f.KeysGranted(None, run.seq))
        if not keys.acquire(d, None, (turn,)) and not run.began:
            if submission.when_busy == "interrupt":
                for other in d.look_up(Ahead(name, run.accepted.at)):
                    _relay(d, Cancel(other, run.id, "A later message interrupted it."), back=False)
                d.wake(None, d.now + _RELAY_AGAIN_S)  # One may not have been committed yet.
            return False
    if not run.began and not run.ended:
        d.record(
            d.look_up(
                Background(
                    run.id, run.principal, run.user, submission.conversation_id, run.accepted.at
                )
            )
        )
    return True


def adopt(d: Decision, plan: Plan, request: str | None = None) -> None:
    d.record(f.PlanAdopted(plan.steps, plan.answer, plan.max_parallel, request))
    if d.run.accepted.submission.approve_plan:
        add_stage(d, "approve", USER)


def add_stage(d: Decision, role: f.Role, agent: str) -> None:
    number = sum(step.role == role for step in d.run.steps.values())
    if role == "answer" and number:
        d.record(f.StepRetried("_answer", "The run was opened again.", "again"))
        return
    name = f"_{role}{number + 1 if number else ''}"
    d.record(f.StepAdded(name, PlanStep(name, agent, input="", after=()), role))


def take_classification(d: Decision, said: Classification) -> None:
    run = d.run
    questions = run.began.questions if run.began else ()
    named = [one for one in questions if one.question.id == said.question_id] or questions
    if said.intent != "parameter_response" or not named:
        d.record(
            f.RunClassified("new_request" if said.intent == "parameter_response" else said.intent)
        )
        if said.intent == "general_answer" and said.reply:
            d.record(f.RunEnded(RunStatus.COMPLETED, said.reply))
        return
    question = named[-1].question
    try:
        values = read_answer(question, said.values, None if said.values else run.request, d.now)
    except Invalid as error:
        d.record(f.RunClassified(said.intent))
        d.record(f.RunEnded(RunStatus.COMPLETED, f"{error}\n\n{question.text}"))
    else:
        d.record(f.RunClassified(said.intent, named[-1].run, question.id, values))


def relay_pending(d: Decision) -> bool:
    """Passes an answer to the run that asked, or withdraws the blocked run that is revised."""
    run = d.run
    said, earlier = run.classified, run.began.earlier if run.began else None
    if said and said.resumes:
        files = run.accepted.submission.files
        _relay(d, Answer(said.resumes, run.id, said.question_id, said.values, files=files))
        return True
    if continues(run) and earlier and earlier.status == RunStatus.BLOCKED and not run.relayed:
        _relay(d, Cancel(earlier.id, run.id, "A later message revised it."))
        return True
    return False


def continues(run: Run) -> bool:
    return run.classified is not None and run.classified.intent == "continuation_request"


def _relay(d: Decision, command: Steering, *, back: bool = True) -> None:
    if all(relay.command != command for relay in d.relays):
        d.relays.append(Steered(d.run.principal, command, d.run.id if back else None))
    d.wake(None, d.now + _RELAY_AGAIN_S)


def take_relayed(d: Decision, problem: Problem | None) -> None:
    run = d.run
    run.relayed = True
    if run.classified and run.classified.resumes and not run.ended:
        d.record(f.RunEnded(RunStatus.COMPLETED, problem.detail if problem else None))
