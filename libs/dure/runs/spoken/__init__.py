"""Values as people type them, in English and Korean. Every function expects `fold`ed text."""

import re
import unicodedata
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

_INVISIBLE = re.compile("[\u200b\u2060\ufeff]")
_JOINERS = re.compile("[\u200c\u200d]")
"""Part of some words and emoji, so they are kept in a value but ignored in a comparison."""


class Mention(NamedTuple, Generic[T]):
    """A value and where the text says it."""

    value: T
    start: int
    end: int


def tidy(text: str) -> str:
    """The text in composed form, without invisible characters or space around it."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).strip()


def fold(text: str) -> str:
    """The text as it is compared: plain digits, quotes and signs, one space, lower case."""
    plain = unicodedata.normalize("NFKC", tidy(text)).replace("’", "'").replace("−", "-")
    return " ".join(_JOINERS.sub("", plain).lower().split())


def in_korean(text: str) -> bool:
    return bool(re.search("[가-힣ㄱ-ㅣ]", text))


def mostly_korean(text: str) -> bool:
    """Korean requests are full of English names, and English ones may quote a Korean word."""
    words = [word for word in tidy(text[:2_000]).split() if re.search(r"\w", word)]
    return bool(words) and sum(map(in_korean, words)) * 3 >= len(words)
