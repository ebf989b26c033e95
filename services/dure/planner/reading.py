"""What a card's wording says about an agent that declares no `consumes` or `produces`."""

import re
from functools import lru_cache
from typing import Final

from dure.events.cards import Card
from dure.search.text import terms, words

_GENERIC: Final = frozenset(
    terms("get retrieve fetch obtain list search find api agent info information data detail")
)
_SIGNATURE: Final = re.compile(
    r"\b(inputs?|parameters|takes|requires|returns|outputs?)\s*:\s*([^.\n]*)", re.I
)
_BY_ID: Final = re.compile(
    r"\b(?:using|by|given|based on|from|with)\s+(?:[\w']+\s+){0,3}?(?:id|identifier)\b", re.I
)
_FINDS: Final = re.compile(r"\b(?:search\w*|find\w*|look ?ups?|by name|검색|찾)", re.I)


def _prose(card: Card) -> str:
    return ". ".join([card.description, *(skill.description for skill in card.skills)])


@lru_cache(maxsize=4_096)
def name_terms(card: Card) -> frozenset[str]:
    """The words of its name that say what it is about."""
    return frozenset(terms(card.name)) - _GENERIC


@lru_cache(maxsize=4_096)
def card_terms(card: Card) -> frozenset[str]:
    parts = [card.name, _prose(card), *card.tags, *card.examples]
    parts += [text for skill in card.skills for text in (skill.name, *skill.tags, *skill.examples)]
    return frozenset(terms(" ".join(parts)))


@lru_cache(maxsize=4_096)
def signature(card: Card) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names after "Inputs:" and after "Returns:", in lower case with spaces."""
    inputs: list[str] = []
    outputs: list[str] = []
    for kind, names in _SIGNATURE.findall(_prose(card)):
        listed = outputs if kind.lower().startswith(("return", "output")) else inputs
        listed += [" ".join(words(name)) for name in names.split(",")]
    return tuple(inputs), tuple(outputs)


def needed_id(card: Card) -> str | None:
    """The id it cannot work without: such as "product id", or "id" if the card says no more."""
    inputs, _ = signature(card)
    if inputs:
        return inputs[0] if inputs[0].endswith(" id") else None
    return "id" if _BY_ID.search(_prose(card)) else None


def returns_id(card: Card, wanted: str) -> bool:
    _, outputs = signature(card)
    return any(name.endswith(" id") and f" {wanted}".endswith(f" {name}") for name in outputs)


def is_lookup(card: Card) -> bool:
    """It finds things from a name or some words, and so can give an id."""
    return needed_id(card) is None and bool(_FINDS.search(" ".join(words(card.name))))
