"""One field of a question: how it is named to a person, and which values it takes."""

import math
import re
from datetime import date
from decimal import Decimal
from typing import Any

import regex

from dure.events.errors import Invalid
from dure.events.values import Choice, Field, excerpt
from dure.runs.spoken import Mention, fold, in_korean, tidy
from dure.runs.spoken.consent import yes_or_no
from dure.runs.spoken.dates import find_dates
from dure.runs.spoken.numbers import find_numbers, position, two_readings

_KINDS = {
    "text": "some text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "yes or no",
    "date": "a date such as 2027-03-15",
}
_KOREAN_KINDS = {
    "text": "내용",
    "number": "숫자",
    "integer": "정수",
    "boolean": "네 또는 아니요",
    "date": "날짜(예: 2027-03-15)",
}
_PARTICLES = "(?:으?로|이?요|이?야|입니다|이에요|예요|에서|[이가은는을를에만])*(?![가-힣])"
_UNIT = re.compile(r" ?(?:%|[a-z]{2,12}|[가-힣]{1,6})?\.?")
_NEGATED_BEFORE = re.compile(r"\b(?:not|no|except|but|don't \w+|instead of|than)(?: the| my)? $")
_NEGATED_AFTER = re.compile(r"[가-힣]*(?: [가-힣]+)?? ?(?:말고|빼고|아니|아닌|대신|제외)")
_LONGEST_VALUE = 200
"""Of anything but plain text. It bounds the work that a field's `pattern` can cause."""


class BadAnswer(Invalid):
    code = "bad_answer"


class TwoReadings(BadAnswer):
    """A number whose separator may group thousands or start decimals."""

    readings: tuple[str, ...] = ()


def options(field: Field) -> list[Choice]:
    return [Choice(choice) if isinstance(choice, str) else choice for choice in field.choices]


def expected(field: Field) -> str:
    """What to type, to follow "Type"."""
    if field.choices:
        return "one of " + ", ".join(choice.value for choice in options(field))
    wanted = f"text that matches {field.pattern}" if field.pattern else _KINDS[field.type]
    if field.minimum is not None:
        wanted += f", at least {field.minimum:,.15g}"
    if field.maximum is not None:
        wanted += f", at most {field.maximum:,.15g}"
    return wanted


def expected_in_korean(field: Field) -> str:
    if field.choices:
        names = [next(filter(in_korean, one.labels), one.value) for one in options(field)]
        return f"{', '.join(names)} 중 하나"
    wanted = f"{field.pattern} 형식" if field.pattern else _KOREAN_KINDS[field.type]
    if field.minimum is not None:
        wanted += f", {field.minimum:,.15g} 이상"
    if field.maximum is not None:
        wanted += f", {field.maximum:,.15g} 이하"
    return wanted


def refusal(field: Field, problem: str) -> BadAnswer:
    return BadAnswer(f"{problem} For {field.name}, type {expected(field)}.")


def refuse_two_readings(field: Field, number: str) -> None:
    if readings := two_readings(number):
        advice = f"For {field.name}, type {' or '.join(readings)}."
        error = TwoReadings(f"{number!r} can be read two ways. {advice}")
        error.readings = readings
        raise error


def phrase(words: str) -> str:
    """A pattern for the words on their own, or with the particles Korean attaches to them."""
    words = fold(words)
    if not re.search("[가-힣]$", words):
        return rf"(?<![a-z\d]){re.escape(words)}s?(?![a-z\d])" if words else "(?!)"
    ending = "" if len(words) > 1 else f"(?={_PARTICLES})"
    return rf"(?:(?<![가-힣])|(?<=[십백천만억])){re.escape(words).replace(' ', ' ?')}{ending}"


def find_choices(field: Field, text: str) -> list[Mention[str]]:
    """The choices a folded text asks for: not those it rules out, nor parts of longer ones."""
    mentions = [
        Mention(choice.value, *found.span())
        for choice in options(field)
        for words in {choice.value, choice.value.replace("_", " "), *choice.labels}
        for found in re.finditer(phrase(words), text)
    ]
    return sorted(
        (
            one
            for one in mentions
            if not any(_inside(one, other) for other in mentions)
            and not _NEGATED_BEFORE.search(text[: one.start])
            and not _NEGATED_AFTER.match(text, one.end)
        ),
        key=lambda mention: mention.start,
    )


def _inside(one: Mention[str], other: Mention[str]) -> bool:
    return other.start <= one.start and one.end <= other.end and one[1:] != other[1:]


def exact(field: Field, text: str, today: date) -> Any:
    """The value, if the text is one of the field's kind and nothing more. Otherwise None."""
    if field.type == "text" and not field.choices and not field.pattern:
        return tidy(text) or None
    said = fold(text).rstrip(".!")
    if len(said) > _LONGEST_VALUE:
        return None
    if field.choices:
        return _named_choice(field, tidy(text), said)
    if field.type == "boolean":
        return yes_or_no(said)
    if field.type == "text":
        return next((form for form in (tidy(text), said) if _matches(field, form)), None)
    mentions = find_dates(said, today) if field.type == "date" else find_numbers(said)
    if len(mentions) == 1 and mentions[0].start == 0 and _UNIT.fullmatch(said, mentions[0].end):
        if field.type != "date":
            refuse_two_readings(field, said[: mentions[0].end])
        return mentions[0].value
    return None


def _named_choice(field: Field, text: str, said: str) -> str | None:
    if any(choice.value == text for choice in options(field)):
        return text
    named = {
        choice.value
        for choice in options(field)
        if said in map(fold, (choice.value, *choice.labels))
    }
    return named.pop() if len(named) == 1 else None


def numbered_choice(field: Field, text: str) -> str | None:
    """The choice at the position the text names, unless the choices are numbers themselves."""
    values = [choice.value for choice in options(field)]
    index = position(fold(text))
    if index is None or not 1 <= index <= len(values) or any(v[:1].isdigit() for v in values):
        return None
    return values[index - 1]


def _matches(field: Field, text: str) -> bool:
    try:
        # `re` has no time limit, and this runs in the executor's loop.
        return regex.fullmatch(field.pattern or "", text, timeout=0.05) is not None
    except TimeoutError:
        return False
    except (regex.error, RecursionError) as error:
        raise BadAnswer(f"The pattern of {field.name} is broken ({error}).") from error


def checked(field: Field, value: Any, today: date) -> Any:
    """The value as an agent gets it: a string, a number, a boolean or an ISO date."""
    if value in (None, "") and not field.required:
        return None
    read = value if isinstance(value, date) else exact(field, _typed(value), today)
    if read is None:
        raise refusal(field, f"{excerpt(str(value), 60)!r} does not fit.")
    if field.choices and field.type in ("number", "integer"):
        read = next((number.value for number in find_numbers(fold(str(read)))), read)
    if isinstance(read, int | float) and not isinstance(read, bool):
        low = -math.inf if field.minimum is None else field.minimum
        high = math.inf if field.maximum is None else field.maximum
        whole = field.type != "integer" or isinstance(read, int)
        if not (low <= read <= high and whole and abs(read) < 2**63):
            raise refusal(field, f"{read:,} does not fit.")
    return read.isoformat() if isinstance(read, date) else read


def _typed(value: Any) -> str:
    """A JSON scalar as a person would type it. Anything else fits no field."""
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f")
    return str(value) if isinstance(value, str | int) else ""
