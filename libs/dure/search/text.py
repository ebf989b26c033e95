"""Turns text into search terms, and a request into its clauses. English and Korean."""

import re
import unicodedata
from functools import lru_cache
from typing import Final

import Stemmer  # type: ignore[import-not-found]

_STOP_WORDS: Final = """
a about above after again all also am an and any are as at be because been before being below
between both but by can could d did do does doing don during each few for from further had has have
having he her here hers him his how i if in into is it its itself just ll m may me might more most
much must my myself no nor not now of on once only or other our ours over own re s same shall she
should so some such t than that the their theirs them then there these they this those through to
too under until us ve very was we were what when where which while who whom why will with would you
your yours yourself
please kindly hi hello hey thanks thank help want need like tell give let know able
좀 그 이 저 내 나 제 것 거 수 등 및 또 또는 그리고 혹시 해줘 해 줘 주세요 해주세요 알려줘 알려주세요
있어 있는 있나요 싶어 싶어요 싶은데 뭐야 어때 대한 대해
"""
STOP_WORDS: Final = frozenset(_STOP_WORDS.split())

_HANGUL: Final = "가-힣"
_UNSPACED: Final = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"
"""Kana, Han and Thai, which are written without spaces."""
_MARKS: Final = "\u0300-\u036f\u0900-\u0963\u0981-\u0dff"
_WORD: Final = re.compile(
    rf"[{_HANGUL}]+|[{_UNSPACED}]+|\d+|(?:[^\W\d_{_HANGUL}{_UNSPACED}]|[{_MARKS}])+"
)
_SYLLABIC: Final = re.compile(rf"[{_HANGUL}{_UNSPACED}]")
_HUMP: Final = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")

_KOREAN_ENDING: Final = re.compile(
    r"(?<=..)(?:(?:하|되|시키)(?:고|여|는|기|며|면|다|게|거나|려고|려면|세요|자|지|였.*)"
    r"|(?:합|됩|입)니[다까]|(?:해|했|할|한|된).*|이야|인가요?|이에요|예요"
    r"|들?(?:에서|에게|한테|으로|부터|까지|이랑|처럼|보다)[는도의]?|들?[은이가의에로와과도만랑]|들)$"
    r"|(?<=.)[을를는]$"
)

_CONNECTIVE: Final = (
    r"(?:then|also|additionally|finally|lastly|next|afterwards?|after that|furthermore|moreover"
    r"|in addition|plus|그리고 나서|그리고|그 ?다음에?|또한|마지막으로)"
)
_SENTENCE_END: Final = re.compile(r"(?<=[.?!])\s+(?![a-z\d])|(?<=[?!;])\s+|(?<=[。？！])|\n+")
_JOINT: Final = re.compile(
    r"(,? (?:and|as well as|along with|then|while also|그리고) |, (?=also |plus )"
    rf"|(?<=[{_HANGUL}]고),? (?!싶|있|계)(?:나서 )?|(?<=[한은] [뒤후]),? |(?<=[한은] 다음)에?,? )",
    re.IGNORECASE,
)
_OPENING: Final = re.compile(rf"^(?:(?:and|first|{_CONNECTIVE}),?\s+)+", re.IGNORECASE)


def spaced(name: str) -> str:
    """An identifier as words: `getStockPrice` and `get_stock_price` read alike."""
    return _HUMP.sub(" ", name).replace("_", " ").replace("-", " ")


def words(text: str) -> list[str]:
    return _WORD.findall(_HUMP.sub(" ", unicodedata.normalize("NFKC", text)).casefold())


@lru_cache(maxsize=65_536)
def stem(word: str) -> str:
    """A word without its English suffix, or its Korean particle or verb ending."""
    if _SYLLABIC.match(word):
        return _KOREAN_ENDING.sub("", word, count=1)
    # A stemmer must not be shared between threads, and making one costs a microsecond.
    return str(Stemmer.Stemmer("english", 0).stemWord(word))


def content_words(text: str) -> list[str]:
    return [word for word in words(text) if word not in STOP_WORDS]


def terms(text: str) -> list[str]:
    """Stems, without stop words. Syllabic scripts compound freely, so they give short n-grams."""
    found: list[str] = []
    for root in map(stem, content_words(text)):
        if _SYLLABIC.match(root):
            found += [root[start : start + 2] for start in range(len(root) - 1)] or [root]
        else:
            found.append(root)
    return found


def clauses(text: str) -> list[str]:
    """The parts of a request that could each be a task, in the order they were written."""
    found = [
        _OPENING.sub("", clause).strip()
        for sentence in _SENTENCE_END.split(text)
        for clause in _split_sentence(sentence.strip())
    ]
    return [clause for clause in found if content_words(clause)] or [text.strip()]


def _split_sentence(sentence: str) -> list[str]:
    """Splits at a conjunction only if both sides say enough, so "salt and pepper" stays whole."""
    first, *rest = _JOINT.split(sentence)
    parts = [first]
    for joint, part in zip(rest[::2], rest[1::2], strict=True):
        if len(content_words(part)) >= 2 and len(content_words(parts[-1])) >= 2:
            parts.append(part)
        else:
            parts[-1] += joint + part
    return parts
