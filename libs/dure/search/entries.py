"""A card as search reads it: its terms, and the texts to embed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from dure.events.cards import Card, Skill
from dure.search.embedder import Embedder, Vectors, unit
from dure.search.text import spaced, terms

TEXT_CHARS: Final = 2_000
SKILLS_EMBEDDED: Final = 64
EXAMPLES_EMBEDDED: Final = 64
EXAMPLES_WEIGHT: Final = 1.5
"""Of all of a card's examples together, against its description."""
_DIRECTION: Final = re.compile(r"\b(?:to|into|from)\b|(?:에서|로)\s|→|->", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Entry:
    card: Card
    about: list[str]
    """The whole card, and then each skill if there are several."""
    examples: list[str]
    terms: list[str]
    purpose: tuple[str, ...]
    """The terms of its descriptions alone; in their order, if they name a direction."""
    purpose_terms: frozenset[str]
    slot: int = -1
    vectors: Vectors | None = field(default=None, repr=False)
    """One row for each of `texts`."""
    readable: bool = False
    """Whether the model knows the card's script."""

    @property
    def texts(self) -> list[str]:
        return self.about + self.examples

    def centre(self, vectors: Vectors) -> Vectors:
        centre = unit(vectors[: len(self.about)].mean(axis=0))
        if self.examples:
            centre = centre + EXAMPLES_WEIGHT * vectors[len(self.about) :].mean(axis=0)
        return unit(centre)


def read_card(card: Card, more_examples: Iterable[str] = ()) -> Entry:
    name = spaced(card.name)
    skills = [_skill_parts(skill) for skill in card.skills]
    parts = _distinct([name, card.description, ", ".join(card.tags), *_flat(skills)])
    about = [_sentence(parts)]
    if len(skills) > 1:
        about += [_sentence(_distinct(skill)) for skill in skills[:SKILLS_EMBEDDED] if any(skill)]
    given = [*card.examples, *_flat(skill.examples for skill in card.skills), *more_examples]
    examples = [text[:TEXT_CHARS] for text in dict.fromkeys(given) if text.strip()]
    described = _distinct([card.description, *(skill.description for skill in card.skills)])
    purpose = _purpose(" ".join(described))
    return Entry(
        card,
        about,
        examples[:EXAMPLES_EMBEDDED],
        terms(" ".join(parts + examples)),
        purpose,
        frozenset(purpose),
    )


async def embed_entries(embedder: Embedder, entries: Iterable[Entry]) -> list[Vectors]:
    texts = [entry.texts for entry in entries]
    if not texts:
        return []
    ends = np.cumsum([len(some) for some in texts])
    return np.split(await embedder.embed(_flat(texts)), ends[:-1])


def _purpose(description: str) -> tuple[str, ...]:
    found = dict.fromkeys(terms(description))
    return tuple(found if _DIRECTION.search(description) else sorted(found))


def _skill_parts(skill: Skill) -> list[str]:
    return [spaced(skill.name), skill.description, ", ".join(skill.tags)]


def _flat(groups: Iterable[Iterable[str]]) -> list[str]:
    return [text for group in groups for text in group]


def _distinct(parts: Iterable[str]) -> list[str]:
    """Cards often say one thing twice, as the agent's description and as its skill's."""
    kept: dict[str, str] = {}
    for part in parts:
        for earlier in list(kept.values())[:2]:
            part = part.removeprefix(earlier) if earlier.endswith(".") else part
        if part := part.strip():
            kept.setdefault(part.casefold(), part)
    return list(kept.values())


def _sentence(parts: list[str]) -> str:
    return f"{': '.join(parts[:2])} {' '.join(parts[2:])}".strip()[:TEXT_CHARS] or "agent"
