"""What a message is about, next to what the conversation has been about."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from dure.classifier import cues
from dure.runs.spoken import fold
from dure.search.text import content_words, stem, words

_NAME = re.compile(r"(?<![.!?] )(?<![.!?])(?<!^)\b[A-Z][\w'-]*|[\"“‘][^\"”’]+[\"”’]|\S+[@/]\S+")
_CUES = (
    cues.TIMES,
    cues.NUMBERS,
    cues.ALTERNATIVE,
    cues.THANKS,
    cues.LIGHT_VERB,
    cues.REFERS,
    cues.REVISES,
)


def subjects(text: str) -> set[str]:
    """The stems of the words that say what a text is about."""
    said = fold(text)
    for cue in _CUES:
        said = cue.sub(" ", said)
    stems = {stem(word) for word in content_words(said) if word not in cues.PLAIN_WORDS}
    return {root for root in stems - cues.PLAIN_WORDS if len(root) > 1}


def _known(root: str, known: set[str]) -> bool:
    """Korean words compound and inflect freely, so a shared start of two syllables counts."""
    return root in known or (not root.isascii() and any(root[:2] in other for other in known))


@dataclass(frozen=True)
class Topic:
    shared: set[str]
    """Subjects that the conversation has had."""
    fresh: set[str]
    """Those it has not. Names are in neither: a new city or person is a detail, not a subject."""
    introduced: bool
    """The message asks for "a" thing that the conversation has not had."""
    resumed: bool
    """It asks for one that it has had."""


def compare(text: str, earlier: Iterable[str]) -> Topic:
    known = {stem(word) for turn in earlier for word in words(turn)}
    own = subjects(_NAME.sub(" ", text))
    shared = {root for root in own if _known(root, known)}
    things = [
        _head(found[1]) for found in cues.NEW_THING.finditer(cues.LIGHT_VERB.sub(" ", fold(text)))
    ]
    # Korean has no articles: there, a request that is all new words brings in a new thing.
    unheard = len(own) >= 2 and not shared and not any(root.isascii() for root in own)
    return Topic(
        shared,
        own - shared,
        introduced=unheard or any(thing and not thing & known for thing in things[:1]),
        resumed=any(thing & known for thing in things[:1]),
    )


def _head(phrase: str) -> set[str]:
    """The subjects of a noun phrase, which ends at the first preposition or the like."""
    return subjects(
        re.split(r"\b(?:to|in|for|at|on|with|of|from|that|and|near|there)\b", phrase)[0]
    )
