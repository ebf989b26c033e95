"""Numbers: "1,000", "2.5k", "two hundred", "100만원", "삼십만", "두 개"."""

import re
from decimal import Decimal

from dure.runs.spoken import Mention

_ENGLISH = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {
    **{word: value for value, word in enumerate(_ENGLISH.split())},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
}
_SINO = {word: value for value, word in enumerate("일이삼사오육칠팔구", 1)}
_NATIVE = {
    "하나": 1, "한": 1, "둘": 2, "두": 2, "셋": 3, "세": 3, "넷": 4, "네": 4, "다섯": 5,
    "여섯": 6, "일곱": 7, "여덟": 8, "아홉": 9, "열": 10,
}  # fmt: skip
_SMALL_UNITS = {"hundred": 100, "십": 10, "백": 100, "천": 1_000}
_LARGE_UNITS = {
    "k": 10**3, "thousand": 10**3, "grand": 10**3, "million": 10**6, "billion": 10**9,
    "만": 10**4, "억": 10**8, "조": 10**12,
}  # fmt: skip

_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
_WORD = "|".join(sorted(_WORDS, key=len, reverse=True))
_SCALE = "hundred|thousand|million|billion|grand"
_UNREAD = "bn|mn|mil|mio|trillions?|dozens?|lakhs?|crores?"
"""Scales that are not read. The number before one is not what was meant."""
_COUNTER = "개|명|장|주|번|잔|대|권|달|시간|살|마리"
_MONEY = "원|달러|엔|유로"
_NUMBER = re.compile(
    rf"""(?<![a-z\d.])(?:(?<!\w)-)?[$€£₩¥]?(?:
        (?:(?:{_DIGITS})\ ?[십백천만억조]+\ ?)+(?:{_DIGITS})?(?<!\ )
      | (?>{_DIGITS})(?:\ ?(?:k|{_SCALE})\b)*+(?!\d|\.\d|[a-z](?:\b|\d)|\ ?(?:{_UNREAD})\b)
      | (?:{_WORD}|a(?=\ (?:{_SCALE})))\b(?:(?:[ -]|(?<=d)\ and\ )(?:{_WORD}|{_SCALE})\b)*+
        (?!\ (?:{_UNREAD})\b)
      | (?<![가-힣])(?:[일이삼사오육칠팔구]?[십백천만억])+[일이삼사오육칠팔구]?
        (?=\ ?(?:{_MONEY}|{_COUNTER})|이?요|(?![가-힣]))
      | (?<![가-힣])열?(?:(?:한|두|세|네)(?=\ ?(?:{_COUNTER}))
        |(?:하나|둘|셋|넷|다섯|여섯|일곱|여덟|아홉|열)(?=\ ?(?:{_COUNTER})|이?요|(?![가-힣])))
    )""",
    re.VERBOSE,
)
_PART = re.compile(rf"{_DIGITS}|[a-z]+|{'|'.join(_NATIVE)}|[가-힣]")
_TWO_WAYS = re.compile(r"(?<![\d.])(?<!\d,)(-?)([1-9]\d{0,2}\.\d\d0|0,\d{3})(?!\d)")
"""A point that may group thousands ("2.500"), or a comma that may start decimals ("0,500")."""

_ORDINALS = [
    "first|1st|첫 ?번?째", "second|2nd|두 ?번째|둘째", "third|3rd|세 ?번째|셋째",
    "fourth|4th|네 ?번째|넷째", "fifth|5th|다섯 ?번?째",
]  # fmt: skip
_POSITION = re.compile(
    rf"(?:the |option |number |no\. ?|#)?(?:{'|'.join(f'({words})' for words in _ORDINALS)}"
    r"|(\d{1,3})(?:번째?)?)(?: one| option| ?거| ?것)?(?:이?요|으?로(?: ?해 ?(?:줘|주세요))?)?"
    r"(?: please)?[.)!]?"
)


def find_numbers(text: str) -> list[Mention[int | float]]:
    return [Mention(_value(found[0]), *found.span()) for found in _NUMBER.finditer(text)]


def two_readings(number: str) -> tuple[str, str] | None:
    """As thousands and as decimals, if the separator could be either: "2.500" is 2500 or 2.5."""
    if not (found := _TWO_WAYS.search(number)):
        return None
    decimals = found[2].replace(",", ".").rstrip("0").rstrip(".")
    return _thousands(found), found[1] + decimals


def as_thousands(text: str) -> str:
    """The text with each number that has two readings written as the first."""
    return _TWO_WAYS.sub(_thousands, text)


def _thousands(found: re.Match[str]) -> str:
    return found[1] + str(int(re.sub("[.,]", "", found[2])))


def position(text: str) -> int | None:
    """Which item of a list the text picks, counted from 1: "2", "the second one", "2번"."""
    found = _POSITION.fullmatch(text)
    if not found:
        return None
    return int(found[6]) if found[6] else found.lastindex


def _value(text: str) -> int | float:
    total = group = digit = Decimal(0)
    for part in _PART.findall(text):
        if part in _LARGE_UNITS:
            total += (group + digit or 1) * _LARGE_UNITS[part]
            group = digit = Decimal(0)
        elif part in _SMALL_UNITS:
            group += (digit or 1) * _SMALL_UNITS[part]
            digit = Decimal(0)
        elif part[-1].isdigit():
            digit += Decimal(part.replace(",", ""))
        else:
            digit += _WORDS.get(part) or _SINO.get(part) or _NATIVE.get(part, 0)
    value = (total + group + digit) * (-1 if text.startswith("-") else 1)
    return int(value) if value == value.to_integral_value() else float(value)
