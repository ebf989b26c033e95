"""What every way of planning is given, and what it may come back with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final

import msgspec

from dure.events.cards import Card
from dure.events.stages import PlanTask, Proposal
from dure.events.values import Choice, Field, Need, Usage
from dure.llm import Model
from dure.planner.catalog import Catalog
from dure.planner.naming import title

CHOICES_MAX: Final = 4
NONE: Final = Choice("none", ("none of these", "neither", "no", "없음", "없어", "아니"))

Outcome = Proposal | Need
"""A `Need` is a question to the user; planning starts over with the answer."""


@dataclass(frozen=True)
class Brief:
    task: PlanTask
    catalog: Catalog
    model: Model | None = None
    answers: Mapping[str, Any] = field(default_factory=dict)
    count: Callable[[Usage], object] = lambda usage: None
    guess: bool = False
    """Propose the best plan even when unsure, as when plans are scored."""

    def about(self, text: str) -> "Brief":
        return replace(self, task=msgspec.structs.replace(self.task, text=text))


@dataclass(frozen=True)
class Doubt:
    """The planner cannot tell which of these agents should do `text`."""

    key: str
    text: str
    closest: Sequence[Card]


def question(doubts: Sequence[Doubt]) -> Need:
    lines: list[str] = []
    fields: list[Field] = []
    for doubt in doubts:
        closest = doubt.closest[:CHOICES_MAX]
        label = f"Which agent should handle “{title(doubt.text)}”?"
        lines += [label, *(f"- {card.name}: {title(card.description)}" for card in closest)]
        choices: tuple[str | Choice, ...] = (*(card.name for card in closest), NONE)
        fields.append(Field(doubt.key, label=label, choices=choices, keep=False))
    return Need("\n".join([*lines, "Or answer “none”."]), tuple(fields))


def no_agent(text: str) -> Proposal:
    return Proposal(reason=f"No registered agent fits “{title(text)}”.")
