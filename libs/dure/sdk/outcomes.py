"""What a handler may return, besides a plain value, and what it may raise."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from dure.events.values import Field, FileRef, QuestionKind


@dataclass(frozen=True)
class Output:
    """A result with more than a value. `revision` becomes that of the step's scope."""

    value: Any = None
    _: KW_ONLY
    summary: str | None = None
    files: Sequence[FileRef | Path | str] = ()
    revision: str | None = None


@dataclass(frozen=True)
class Ask:
    """Puts a question to the person. The handler is called again with `task.answers`.

    Without fields the answer is free text, named `answer`; an approval's is `approved`.
    """

    text: str
    fields: Sequence[Field] = ()
    _: KW_ONLY
    kind: QuestionKind = "form"
    expires_s: float | None = None
    checkpoint: Any = None


@dataclass(frozen=True, kw_only=True)
class Wait:
    """Waits for delegates. The handler is called again with `task.delegates`, as results come
    in or, with `all`, once none is outstanding."""

    all: bool = False
    checkpoint: Any = None


@dataclass(frozen=True)
class Handoff:
    """Gives the step to another agent, whose result becomes this step's.

    Without `agent`, the hub picks the best one that the step may reach. Without `input`, the
    step's own goes along.
    """

    agent: str | None = None
    input: str | dict[str, Any] | list[Any] | None = None


class RetryLater(Exception):
    """Nothing has happened yet, so the step is tried again even if its agent is not repeatable."""

    def __init__(self, message: str = "The agent is busy.", delay_s: float | None = None) -> None:
        super().__init__(message)
        self.delay_s = delay_s


class Fail(Exception):
    """Trying again would not help."""


class OutcomeUnknown(Exception):
    """An effect may or may not have happened. An operator decides how to go on."""
