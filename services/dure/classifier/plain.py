"""Messages that an open question's own fields settle, so that nothing has to be guessed."""

import re
from collections.abc import Sequence
from typing import Any

from dure.classifier import cues
from dure.classifier.topic import compare
from dure.events.errors import Invalid
from dure.events.stages import Classification, ClassifyTask
from dure.events.values import Question, excerpt
from dure.runs.answers import fields_of, read_text, takes_any_text
from dure.runs.fields import TwoReadings
from dure.runs.spoken import fold, in_korean
from dure.runs.spoken.numbers import as_thousands

_NUMBERED = re.compile(r"\s*(\d{1,3})번?\s*:\s*(\D.*)", re.DOTALL)
_WHICH = (
    'Several approvals are open. Say which one you mean, as in "1: yes".',
    '승인할 일이 여러 개입니다. "1: 네"처럼 번호와 함께 답해 주세요.',
)


def plain_answer(task: ClassifyTask) -> Classification | None:
    questions = [open_.question for open_ in task.questions]
    approvals = [question for question in questions if question.kind == "approval"]
    numbered = _NUMBERED.fullmatch(task.text)
    if numbered and 1 <= int(numbered[1]) <= len(approvals):
        chosen = approvals[int(numbered[1]) - 1]
        if values := _values(chosen, numbered[2]):
            return Classification("parameter_response", question_id=chosen.id, values=values)
    readers = [question for question in questions if _values(question, task.text)]
    if len(readers) > 1 and readers[-1].kind == "approval" and len(approvals) > 1:
        return Classification("general_answer", reply=_ask_which(approvals, task.text))
    return Classification("parameter_response", question_id=readers[-1].id) if readers else None


def _values(question: Question, text: str) -> dict[str, Any] | None:
    """What the text gives, if it fills a typed field and goes on to nothing else."""
    try:
        values, rest = read_text(question, text)
    except TwoReadings:
        # It is an answer all the same, and the executor asks which number is meant.
        plain = as_thousands(fold(text))
        return _values(question, plain) if plain != fold(text) else None
    except Invalid:
        return None
    fields = fields_of(question)
    if all(takes_any_text(field) for field in fields if field.name in values):
        labelled = any(re.match(rf"{re.escape(name)} ?[:=]", text.strip()) for name in values)
        return values if labelled else None
    prose = [fold(values[f.name] or "") for f in fields if takes_any_text(f) and f.name in values]
    if any(cue.search(part) for cue in (cues.ABANDONS, cues.ASKS) for part in (rest, *prose)):
        return None
    if question.kind == "approval":
        return None if rest else values
    names = [question.text, *(f"{field.name} {field.label}" for field in fields)]
    fresh = compare(rest, names).fresh
    goes_on = any(cue.search(rest) for cue in (cues.COMMANDS, cues.WANTS))
    return None if len(fresh) > (0 if goes_on else 2) else values


def _ask_which(approvals: Sequence[Question], text: str) -> str:
    lines = [f"{n}. {excerpt(question.text)}" for n, question in enumerate(approvals, 1)]
    return "\n".join([_WHICH[in_korean(text)], "", *lines])
