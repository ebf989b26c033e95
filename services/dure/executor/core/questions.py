"""Puts steps' needs to a person, as few times as possible, and routes the answers back."""

from datetime import UTC, datetime
from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from dure.events import facts as f
from dure.events.base import as_text
from dure.events.cards import Card
from dure.events.errors import Invalid, TooLarge
from dure.events.limits import EXPANDED_CHARS
from dure.events.values import APPROVED, FREE_TEXT, Field, Need, Question, Result, excerpt
from dure.events.views import RunStatus
from dure.events.work import StepResult
from dure.executor.core import doubts, failures
from dure.executor.core.decision import Decision
from dure.runs.fields import checked
from dure.runs.spoken import mostly_korean
from dure.runs.state import Run, Step

MERGE_S: Final = 0.8
NOT_APPROVED: Final = "It was not approved."
_DEFAULT_FIELD: Final = {
    "form": FREE_TEXT,
    "approval": APPROVED,
    "auth": Field("done", "boolean", keep=False),
}


class _Wording(NamedTuple):
    step: str
    again: str
    cut_short: str
    handed_on: str
    input: str
    result: str
    plan: str


_ENGLISH: Final = _Wording(
    step="Approve {!r} by the agent {!r}?",
    again="It has run once, but its result failed the check: {}",
    cut_short="It had started when it was canceled, and may have had its effect.",
    handed_on="It had handed work to {!r}, which may have had its effect.",
    input="Input: {}",
    result="From {}: {}",
    plan="Approve this plan?",
)
_KOREAN: Final = _Wording(
    step="{1!r} 에이전트의 {0!r} 작업을 승인하시겠습니까?",
    again="이미 한 번 실행했지만 결과가 검사를 통과하지 못했습니다: {}",
    cut_short="시작한 뒤에 취소되었으므로 이미 처리되었을 수 있습니다.",
    handed_on="{!r} 에이전트에 맡긴 작업이 이미 처리되었을 수 있습니다.",
    input="입력: {}",
    result="{} 단계의 결과: {}",
    plan="이 계획을 승인하시겠습니까?",
)


def _wording(words: str) -> _Wording:
    return _KOREAN if mostly_korean(words) else _ENGLISH


def _own_words(step: Step, filled_in: Any) -> str:
    """What a person wrote for the step. An earlier step's output says nothing of their language.

    A yes is to an exact text, and these words change only if that text does.
    """
    written = as_text(step.spec.input)
    return step.spec.title or (as_text(filled_in) if "{{request}}" in written else written)


def ask(d: Decision, step: Step, need: Need, waits: f.Waits = "person") -> None:
    if d.run.asked_chars + len(need.text) > EXPANDED_CHARS:
        raise TooLarge(f"The run's questions come to more than {EXPANDED_CHARS:,} characters.")
    fields = need.fields or (_DEFAULT_FIELD[need.kind],)
    if need.kind != "form":
        fields = tuple(replace(field, keep=False) for field in fields)
    d.record(f.StepBlocked(step.id, waits, replace(need, fields=fields)))


def approval_text(
    d: Decision, step: Step, card: Card | None, work: tuple[Any, tuple[StepResult, ...]]
) -> str | None:
    """What a person must say yes to before the step starts, if anything."""
    again = step.retried and step.retried.cause == "check" and card and not card.repeatable
    cut_short = step.cut_short and not doubts.is_cleared(step)
    other = doubts.unsettled_before(d, step) if step.disowned else None
    if not (again or cut_short or other or step.spec.approval or (card and card.approval)):
        return None
    say = _wording(_own_words(step, work[0]))
    lines = [say.step.format(step.spec.title or step.id, step.agent)]
    if again and step.retried:
        lines.append(say.again.format(step.retried.reason))
    if cut_short:
        lines.append(say.cut_short)
    if other:
        lines.append(say.handed_on.format(other.agent))
    lines.append(say.input.format(as_text(work[0])))
    lines += [
        say.result.format(one.id, one.summary if one.output is None else as_text(one.output))
        for one in work[1]
        if one.distance == 1 and (one.summary or one.output is not None)
    ]
    return "\n".join(lines)


def plan_text(run: Run) -> str:
    assert run.plan
    lines = [
        f"{number}. {step.title or step.id} ({step.agent}): {excerpt(as_text(step.input))}"
        for number, step in enumerate(run.plan.steps, 1)
    ]
    return "\n".join([_wording(run.accepted.submission.text or "").plan, *lines])


def review(d: Decision, step: Step) -> None:
    run, need = d.run, step.need
    assert need
    values, question = _values(d, step), run.questions.get(step.question or "")
    lacking = [field for field in need.fields if field.name not in values]
    was_answered = step.question is not None and question is None
    if not lacking or (was_answered and not any(field.required for field in lacking)):
        _resume(d, step, {name: value for name, value in values.items() if value is not None})
    elif run.accepted.submission.unattended:
        _give_up(d, step, f"The run is unattended, and it has a question: {need.text}")
    elif question and question.expires_at and d.now >= question.expires_at:
        _give_up(d, step, f"The question expired without an answer: {need.text}")
    elif question and question.expires_at:
        d.wake(step.id, question.expires_at)
    elif not question and need.kind == "form":
        run.unasked[step.id] = None
    elif not question:
        _put(d, [step], need.fields)


def _values(d: Decision, step: Step) -> dict[str, Any]:
    """An agent that asks again for a value that it was given does not get the kept one."""
    assert step.need and step.given is not None
    kept, today = {}, datetime.fromtimestamp(d.now, UTC).date()
    for field in step.need.fields:
        if field.keep and field.name in d.run.parameters and field.name not in (step.answers or ()):
            try:
                kept[field.name] = checked(field, d.run.parameters[field.name], today)
            except Invalid:
                continue
    return kept | step.given


def _resume(d: Decision, step: Step, values: dict[str, Any]) -> None:
    if step.role == "approve" and values.get(APPROVED.name):
        failures.succeed(d, step, Result(True))
    elif step.role == "approve":
        failures.abandon(d, RunStatus.CANCELED, "The plan was not approved.")
    elif step.waits == "approval" and not values.get(APPROVED.name):
        passable = step.spec.on_failure == "continue"
        d.record(f.StepSkipped(step.id, "Not approved.", passable, NOT_APPROVED))
    else:
        d.record(f.StepResumed(step.id, values))


def _give_up(d: Decision, step: Step, reason: str) -> None:
    """A new plan would only ask again."""
    if step.spec.on_failure != "continue":
        failures.stop(d, reason)
    failures.fail(d, step, reason, replace=False)


def review_run(d: Decision) -> None:
    run = d.run
    while run.left:
        question = run.questions.get(min(run.left))
        run.left.remove(min(run.left))
        if question and all(run.steps[name].question != question.id for name in question.steps):
            d.record(f.QuestionClosed(question.id))
    steps = [run.steps[name] for name in run.unasked]
    steps = [step for step in steps if step.need and step.question not in run.questions]
    due_at = min((step.blocked.at for step in steps if step.blocked), default=0.0) + MERGE_S
    if steps and run.active and d.now < due_at:
        d.wake(None, due_at)
        return
    run.unasked.clear()
    _merge(d, steps)


def _merge(d: Decision, steps: list[Step]) -> None:
    elsewhere = (
        [field for question in d.run.questions.values() for field in question.fields]
        if steps
        else []
    )
    asked: dict[str, list[tuple[Step, Field]]] = {}
    for step in steps:
        values = _values(d, step)
        for field in step.need.fields if step.need else ():
            if field.name not in values and not any(_same(field, other) for other in elsewhere):
                asked.setdefault(field.name, []).append((step, field))
    fields: list[Field] = []
    for wanted in asked.values():
        first = wanted[0][1]
        if len(wanted) == 1 or all(_same(first, field) for _, field in wanted):
            fields.append(replace(first, required=any(field.required for _, field in wanted)))
        else:
            fields += [_own(step, field) for step, field in wanted]
    askers = {step.id for wanted in asked.values() for step, _ in wanted}
    if askers:
        _put(d, [step for step in steps if step.id in askers], tuple(fields))


def _same(one: Field, other: Field) -> bool:
    """Whether one answer serves both."""
    return one.keep and replace(one, label="", required=True) == replace(
        other, label="", required=True
    )


def _own(step: Step, field: Field) -> Field:
    assert step.need
    label = field.label or (step.need.text if field == FREE_TEXT else f"{field.name} ({step.id})")
    return replace(field, name=f"{step.id}_{field.name}", label=label, keep=False)


def _put(d: Decision, steps: list[Step], fields: tuple[Field, ...]) -> None:
    needs = [step.need for step in steps if step.need]
    limits = [need.expires_s for need in needs] + [d.run.accepted.submission.question_timeout_s]
    expires_s = min(filter(None, limits), default=None)
    question = Question(
        f"{d.run.id[:6]}-{d.run.asked + 1}",
        steps[0].id,
        "\n".join(dict.fromkeys(need.text for need in needs)),
        fields,
        needs[0].kind,
        tuple(step.id for step in steps),
        d.now,
        expires_s and d.now + expires_s,
    )
    d.record(f.QuestionAsked(question))
