"""An agent: a card and a handler."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, overload
from unicodedata import normalize

import msgspec

from dure.events.cards import Card
from dure.events.errors import Invalid
from dure.events.strict import convert
from dure.sdk.task import Task

Handler = Callable[[Task], Any]


@dataclass(frozen=True)
class Agent:
    card: Card
    handler: Handler
    resumable: bool = False
    """Though not repeatable, it saves a checkpoint before and after each effect. After a lost
    worker it is called again with the last one, and raises `OutcomeUnknown` if it cannot tell."""


@overload
def agent(handler: Handler, /) -> Agent: ...
@overload
def agent(*, resumable: bool = False, **card: Any) -> Callable[[Handler], Agent]: ...
def agent(
    handler: Handler | None = None, /, *, resumable: bool = False, **card: Any
) -> Agent | Callable[[Handler], Agent]:
    """Makes a function, sync or async, an agent. Keywords are the fields of its `Card`.

    The name and the description default to the function's name and docstring.
    """

    def declare(function: Handler) -> Agent:
        fields = {"description": inspect.getdoc(function) or ""} | card
        name = fields["name"] = normalize("NFC", card.get("name") or function.__name__)
        fields["links"] = [
            {"agent": link} if isinstance(link, str) else link for link in card.get("links", ())
        ]
        try:
            return Agent(convert(msgspec.to_builtins(fields), Card), function, resumable)
        except Invalid as error:
            raise Invalid(f"Agent {name!r}: {error}") from None

    if handler is not None and not callable(handler):
        raise Invalid(f"Name an agent with a keyword: @agent(name={handler!r}).")
    return declare(handler) if handler else declare
