"""`apply(run, fact)`: the only way a run changes, live and on replay alike."""

from collections.abc import Callable, Iterable
from typing import Any, Final

from msgspec.structs import replace

from dure.events import facts as f
from dure.events.plans import PlanStep
from dure.events.views import Status
from dure.events.work import StepResult
from dure.runs import graph
from dure.runs.apply_step import apply_to_step
from dure.runs.state import STAGES, Holding, Run, Step, question_name


def begin(fact: f.RunAccepted) -> Run:
    text = fact.submission.text or ""
    return Run(fact.run, fact, text, fact.files, fact.at, fact.seq, has_files=bool(fact.files))


def apply(run: Run, fact: f.Fact) -> Run:
    """Changes `run` in place, so that the cost follows the steps that the fact touches."""
    run.seq, run.changed_at = fact.seq, fact.at
    if handler := _HANDLERS.get(type(fact)):
        handler(run, fact)
    elif isinstance(fact, f.StepFact):
        apply_to_step(run, run.steps[fact.step], fact)
    return run


def replay(facts: Iterable[f.Fact]) -> Run:
    journal = iter(facts)
    first = next(journal)
    assert isinstance(first, f.RunAccepted)
    run = begin(first)
    for fact in journal:
        apply(run, fact)
    run.touched.clear()
    return run


def _began(run: Run, fact: f.RunBegan) -> None:
    run.began, run.memory, run.parameters = fact, fact.memory, dict(fact.parameters)
    _review_all(run)


def _classified(run: Run, fact: f.RunClassified) -> None:
    run.classified, run.stage = fact, None
    if fact.intent == "continuation_request" and run.began and run.began.earlier:
        run.files += run.began.earlier.files
        run.has_files = bool(run.files)


def _new_step(run: Run, spec: PlanStep) -> Step:
    check = spec.check if spec.for_each is None else None
    step = run.steps[spec.id] = Step(spec.id, spec, spec.agent, len(run.steps), check)
    step.changed_at = run.changed_at
    run.open += 1
    return step


def _plan_adopted(run: Run, fact: f.PlanAdopted) -> None:
    run.plan, run.stage, run.broken = fact, None, []
    run.request = fact.request or run.request
    for step in run.steps.values():
        step.superseded |= step.role == "planned" and step.finished and not step.passes
    for spec in fact.steps:
        if spec.id not in run.steps:
            _new_step(run, spec)
        elif (step := run.steps[spec.id]).superseded or not (step.begun or step.finished):
            _replace(run, step, spec)
    for step in run.steps.values():
        step.dependants.clear()
    for step in run.steps.values():
        graph.link(run, step)


def _replace(run: Run, step: Step, spec: PlanStep) -> None:
    if step.status is Status.FAILED:
        run.replaced.append(StepResult(step.id, step.agent, "failed", error=step.error))
    if step.begun:
        graph.start_anew(run, step)
    graph.move(run, step, Status.PENDING)
    graph.set_begun(run, step, False)
    step.spec, step.agent = spec, spec.agent
    step.check = spec.check if spec.for_each is None else None
    step.superseded = step.fell_back = step.resumed = step.interrupted = False
    step.error = step.version = step.retried = step.held = step.answers = step.owner = None
    step.fresh, step.retries = True, ()
    run.touched[step.id] = None


def _step_added(run: Run, fact: f.StepAdded) -> None:
    step = _new_step(run, fact.spec)
    step.role, step.added, step.parent = fact.role, fact, fact.parent
    if fact.role in STAGES:
        run.stage = step.id
    if fact.parent:
        parent = run.steps[fact.parent]
        parent.children.append(step.id)
        parent.open_children += 1
        parent.fell_back |= fact.role == "fallback" or (fact.role == "standin" and not fact.key)
        step.depth = parent.depth + (fact.role == "delegate")
    run.delegations += fact.role in ("delegate", "handoff")
    run.touched[step.id] = None
    graph.link(run, step)


def _review_all(run: Run) -> None:
    run.dirty.update((name, None) for name, step in run.steps.items() if not step.finished)


def _replan_declined(run: Run, _: f.ReplanDeclined) -> None:
    run.stage, run.broken = None, []
    _review_all(run)


def _stopping(run: Run, fact: f.RunStopping) -> None:
    run.stopping, run.stage, run.broken = fact.reason, None, []
    _review_all(run)


def _ended(run: Run, fact: f.RunEnded) -> None:
    run.ended, run.stage = fact, None


def _reopened(run: Run, fact: f.RunReopened) -> None:
    run.ended = run.stopping = None
    run.failures, run.spent, run.broken, run.opened_at = 0, 0, [], fact.at
    run.tokens_before = run.usage.tokens if run.usage else 0


def _command_taken(run: Run, fact: f.CommandTaken) -> None:
    run.commands.add(fact.id)


def _keys_wanted(run: Run, fact: f.KeysWanted) -> None:
    holding = run.holdings.setdefault(fact.step, Holding())
    holding.wanted, holding.ticket, holding.since = fact.keys, fact.seq, fact.at
    if fact.step:
        graph.set_begun(run, run.steps[fact.step], True)
        run.touched[fact.step] = None


def _keys_granted(run: Run, fact: f.KeysGranted) -> None:
    holding = run.holdings[fact.step]
    holding.held, holding.wanted = holding.held + holding.wanted, ()
    if fact.step:
        step = run.steps[fact.step]
        step.revision = fact.revision or step.revision
        run.dirty[step.id] = None


def _keys_released(run: Run, fact: f.KeysReleased) -> None:
    holding = run.holdings[fact.step]
    holding.held = tuple(key for key in holding.held if key.name not in fact.names)
    holding.wanted = tuple(key for key in holding.wanted if key.name not in fact.names)
    if not (holding.held or holding.wanted):
        del run.holdings[fact.step]
        if fact.step:
            run.steps[fact.step].revision = None


def _memory_changed(run: Run, fact: f.MemoryChanged) -> None:
    kept = (text for text in run.memory if text not in fact.forget)
    run.memory = tuple(dict.fromkeys((*kept, *fact.remember)))


def _question_asked(run: Run, fact: f.QuestionAsked) -> None:
    question = run.questions[fact.question.id] = fact.question
    run.asked += 1
    for name in question.steps:
        run.steps[name].question = question.id
        run.dirty[name] = None


def _question_answered(run: Run, fact: f.QuestionAnswered) -> None:
    question = run.questions[fact.question_id]
    for step in (run.steps[name] for name in question.steps):
        if step.question == question.id and step.need and step.given is not None:
            for field in step.need.fields:
                if (name := question_name(step, field.name, question)) in fact.values:
                    step.given[field.name] = fact.values[name]
            run.dirty[step.id] = None
    run.parameters |= {name: fact.values[name] for name in fact.kept}
    run.files += fact.files
    run.has_files |= bool(fact.files)
    missing = tuple(field for field in question.fields if field.name not in fact.values)
    run.questions[question.id] = replace(question, fields=missing)


def _question_closed(run: Run, fact: f.QuestionClosed) -> None:
    question = run.questions.pop(fact.question_id)
    if question.kind == "form":
        run.dirty.update(run.asking)


_HANDLERS: Final[dict[type, Callable[[Run, Any], None]]] = {
    f.RunBegan: _began,
    f.RunClassified: _classified,
    f.PlanAdopted: _plan_adopted,
    f.StepAdded: _step_added,
    f.ReplanDeclined: _replan_declined,
    f.RunStopping: _stopping,
    f.RunEnded: _ended,
    f.RunReopened: _reopened,
    f.CommandTaken: _command_taken,
    f.KeysWanted: _keys_wanted,
    f.KeysGranted: _keys_granted,
    f.KeysReleased: _keys_released,
    f.MemoryChanged: _memory_changed,
    f.QuestionAsked: _question_asked,
    f.QuestionAnswered: _question_answered,
    f.QuestionClosed: _question_closed,
}
