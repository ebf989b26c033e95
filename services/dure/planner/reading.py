"""What a card's wording says about an agent that declares no `consumes` or `produces`."""

import re
from functools import lru_cache
from typing import Final

from dure.events.cards import Card
from dure.search.text import terms, words

_GENERIC: Final = frozenset(
    terms("get retrieve fetch obtain list search find api agent info information data")
)
_SIGNATURE: Final = re.compile(
    r"\b(inputs?|parameters|takes|requires|returns|outputs?)\s*:\s*([^.\n]*)", re.I
)
_BY_ID: Final = re.compile(
    r"\b(?:using|by|given|based on|from|with)\s+(?:[\w']+\s+){0,3}?(?:id|identifier)\b", re.I
)
_ABOUT_ONE: Final = re.compile(
    r"\b(?:for|of|about|to)\s+an?\s+(?:(?:specific|particular|given)\s+)?(\w+)", re.I
)
_LISTS: Final = re.compile(r"\b(?:search|find|discover|lists?|latest|trending)\b", re.I)
_READS: Final = re.compile(
    r"\b(?:get|fetch|retrieve|search|list|read|calculate|analy[sz]e)(?:e?s)?\b"
)
_FINDS: Final = re.compile(r"\b(?:search\w*|find\w*|look ?ups?|by name|검색|찾)", re.I)


def _prose(card: Card) -> str:
    return ". ".join([card.description, *(skill.description for skill in card.skills)])


@lru_cache(maxsize=4_096)
def name_terms(card: Card) -> frozenset[str]:
    """The words of its name that say what it is about."""
    return frozenset(terms(card.name)) - _GENERIC


@lru_cache(maxsize=4_096)
def purpose_terms(card: Card) -> frozenset[str]:
    return frozenset(terms(_prose(card)))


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
    subjects = terms(" ".join(_ABOUT_ONE.findall(card.description)))
    about_one = name_terms(card).intersection(subjects) and not _FINDS.search(_name(card))
    return "id" if about_one or _BY_ID.search(_prose(card)) else None


def returns_id(card: Card, wanted: str) -> bool:
    _, outputs = signature(card)
    return any(name.endswith(" id") and f" {wanted}".endswith(f" {name}") for name in outputs)


def is_lookup(card: Card) -> bool:
    """It finds things from a name or some words, and so can give an id."""
    return bool(_FINDS.search(_name(card)))


def is_listing(card: Card) -> bool:
    """It gives some things without being told which, such as the latest ones."""
    return needed_id(card) is None and bool(_LISTS.search(card.description))


def only_reads(card: Card) -> bool:
    """Its card says that it fetches or works out something, and so changes nothing."""
    opening = " ".join([_name(card), *words(card.description)[:1]])
    return not card.approval and bool(_READS.search(opening) or is_lookup(card))


def _name(card: Card) -> str:
    return " ".join(words(card.name))
