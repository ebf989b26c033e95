"""Puts a run's questions to the person at the terminal."""

import sys

from dure.cli.output import one_line, warn
from dure.events.values import FREE_TEXT, Field, Question
from dure.runs.spoken import mostly_korean

_EXPECTS = {
    "boolean": "yes or no",
    "date": "a date, as YYYY-MM-DD",
    "integer": "a whole number",
    "number": "a number",
    "text": "text",
}


def at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def describe(question: Question) -> str:
    fields = [field for field in question.fields if field != FREE_TEXT]
    if question.kind == "approval":
        korean = mostly_korean(question.text.partition("\n")[0])
        how = "예 또는 아니요로 답해 주세요." if korean else "Answer yes or no."
        return f"{question.text}\n  {how}"
    return "\n".join([question.text, *(f"  {_describe_field(field)}" for field in fields)])


def _describe_field(field: Field) -> str:
    expects = " | ".join(field.values) or _EXPECTS[field.type]
    label = f" ({field.label})" if field.label and field.label != field.name else ""
    return one_line(f"{field.name}{label}: {expects}{'' if field.required else ', optional'}")


def read_reply() -> str | None:
    """The next line that is not empty, or None at the end of input."""
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            warn("")
            return None
        if line.strip():
            return line.strip()
