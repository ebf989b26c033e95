"""A remote task's need for input or for a sign-in, as a question to the person."""

from collections.abc import Collection
from typing import Final

from a2a import types as a2a
from msgspec.structs import replace

from dure.a2a import fields_from, plain, text_of
from dure.events.values import APPROVED, FREE_TEXT, Field, Need, excerpt
from dure.worker.a2a.access import Access

AUTHORIZED: Final = Field("authorized", "boolean", "Have you authorized it?", keep=False)
"""Answers are journalled, so a sign-in has no field that a credential could be typed into."""
_QUESTION_CHARS: Final = 8_000


def need_of(status: a2a.TaskStatus, answered: Collection[str], access: Access) -> Need:
    """A field that is asked for again was not accepted, so its kept answer is not reused."""
    links = [part.url for part in status.message.parts if part.url]
    text = "\n".join(filter(None, [text_of(status.message.parts), *links]))
    text = excerpt(access.scrub(text), _QUESTION_CHARS)
    if status.state == a2a.TaskState.TASK_STATE_AUTH_REQUIRED:
        return Need(text or "The agent needs your authorization.", (AUTHORIZED,), "auth")
    metadata = access.scrub(plain(status.message.metadata))
    text = text or "The agent needs more input."
    if metadata.get("kind") == "approval":
        return Need(text, (APPROVED,), "approval")
    fields = fields_from(metadata.get("requiredParameters")) or (FREE_TEXT,)
    return Need(text, tuple(replace(f, keep=False) if f.name in answered else f for f in fields))
