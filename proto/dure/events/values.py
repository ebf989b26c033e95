"""Small values that many messages carry."""

from typing import Any, Literal

from dure.events.base import Document, Message, as_text
from dure.events.limits import SUMMARY_CHARS


class FileRef(Message, frozen=True):
    """A stored file. Its bytes are fetched from the gateway."""

    id: str
    name: str
    media_type: str
    size: int
    sha256: str


class Usage(Message, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    model_calls: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.model_calls + other.model_calls,
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Result(Message, frozen=True):
    """What a step produced. A large output is in `stored`, as JSON, and `output` is then null."""

    output: Any = None
    summary: str | None = None
    files: tuple[FileRef, ...] = ()
    stored: FileRef | None = None

    @property
    def brief(self) -> str:
        """The agent's own summary, or else a marked excerpt."""
        return excerpt(as_text(self.output)) if self.summary is None else self.summary


def excerpt(text: str, chars: int = SUMMARY_CHARS) -> str:
    if len(text) <= chars:
        return text
    return f"{text[:chars]}… [excerpt of {len(text):,} characters]"


class Choice(Document, frozen=True):
    """One option of a field. `labels` are other ways to say it, in any language."""

    value: str
    labels: tuple[str, ...] = ()


class Field(Document, frozen=True):
    """One thing a question asks for."""

    name: str
    type: Literal["text", "number", "integer", "boolean", "date"] = "text"
    label: str = ""
    choices: tuple[str | Choice, ...] = ()
    required: bool = True
    pattern: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    keep: bool = True
    """Whether the answer is kept for the conversation, so that it is not asked again."""

    @property
    def values(self) -> list[str]:
        return [choice if isinstance(choice, str) else choice.value for choice in self.choices]


QuestionKind = Literal["form", "approval", "auth"]

APPROVED = Field("approved", "boolean", keep=False)
"""The one field of every approval."""
FREE_TEXT = Field("answer", keep=False)
"""The one field of a question that names none."""


class Need(Message, frozen=True):
    """What one step wants from a person."""

    text: str
    fields: tuple[Field, ...] = ()
    kind: QuestionKind = "form"
    expires_s: float | None = None


class Question(Message, frozen=True, omit_defaults=False):
    """What a person is asked: the needs of one or more steps, put as one prompt."""

    id: str
    step: str
    text: str
    fields: tuple[Field, ...]
    kind: QuestionKind = "form"
    steps: tuple[str, ...] = ()
    asked_at: float = 0.0
    expires_at: float | None = None


class Turn(Message, frozen=True):
    """One message of a conversation."""

    role: Literal["user", "assistant"]
    text: str


class Example(Document, frozen=True):
    """A past task of the same agent for the same principal and user."""

    input: str
    output: str
