"""Dates: "2027-03-05", "March 5th", "3월 5일", "tomorrow", "next Friday"."""

import re
from collections.abc import Callable
from datetime import date, timedelta

from dure.runs.spoken import Mention

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tues", "wednes", "thurs", "fri", "satur", "sun", *"월화수목금토일")
_NEAR = {
    "day after tomorrow": 2, "tomorrow": 1, "today": 0, "tonight": 0, "yesterday": -1,
    "내일 모레": 2, "내일모레": 2, "모레": 2, "내일": 1, "오늘": 0, "어제": -1,
}  # fmt: skip
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?:,? (?P<year>(?:19|20)\d\d)\b)?"


def find_dates(text: str, today: date) -> list[Mention[date | None]]:
    """The value is None for a day that does not exist or could be read two ways ("3/4")."""
    mentions: list[Mention[date | None]] = []
    for pattern, read in _FORMS:
        for found in pattern.finditer(text):
            if all(found.end() <= other.start or other.end <= found.start() for other in mentions):
                try:
                    mentions.append(Mention(read(found, today), *found.span()))
                except ValueError:
                    mentions.append(Mention(None, *found.span()))
    return sorted(mentions, key=lambda mention: mention.start)


def _on(year: str | None, month: int, day: int, today: date) -> date:
    """Without a year, the next such day."""
    if year:
        return date(int(year) + (2000 if len(year) == 2 else 0), month, day)
    return date(today.year + ((month, day) < (today.month, today.day)), month, day)


def _named(found: re.Match[str], today: date) -> date:
    month = found["month"]
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
    return _on(found["year"], number, int(found["day"]), today)


def _either_order(found: re.Match[str], today: date) -> date | None:
    month, day = sorted((int(found[1]), int(found[2])))
    return _on(found[3], month, day, today) if day > 12 or day == month else None


def _weekday(found: re.Match[str], today: date) -> date:
    ahead = _WEEKDAYS.index(found["day"]) % 7 - today.weekday()
    return today + timedelta(ahead + 7 if found["week"] else ahead % 7 or 7)


def _in_days(found: re.Match[str], today: date) -> date:
    return today + timedelta(int(found[1]) * (7 if found[2] in ("week", "주") else 1))


_Read = Callable[[re.Match[str], date], date | None]
_SOURCES: list[tuple[str, _Read]] = [
    (r"(?<!\d)(?P<year>\d{4})([-./]) ?(?P<month>\d\d?)\2 ?(?P<day>\d\d?)(?!\d)", _named),
    (r"(?:(?P<year>\d{4}|\d\d)년 ?)?(?P<month>\d\d?)월 ?(?P<day>\d\d?)일", _named),
    (rf"\b{_MONTH} (?:the )?{_DAY}{_YEAR}", _named),
    (rf"\b{_DAY} (?:of )?{_MONTH}{_YEAR}", _named),
    (r"(?<![\d/])(\d\d?)/(\d\d?)(?:/(\d{4}))?(?![\d/])", _either_order),
    (r"(?<![\d.])(\d\d?)\.(\d\d?)\.(\d{4})(?!\d)", _either_order),
    ("|".join(_NEAR), lambda found, today: today + timedelta(_NEAR[found[0]])),
    (r"\bin (\d{1,3}) (day|week)s?\b", _in_days),
    (r"(?<!\d)(\d{1,3})(일|주) ?(?:뒤|후)", _in_days),
    (rf"\b(?:next |this )?(?P<day>{'|'.join(_WEEKDAYS[:7])})day\b(?P<week> next week)?", _weekday),
    (r"(?:(?P<week>다음 ?주 ?)|이번 ?주 ?)?(?P<day>[월화수목금토일])요일", _weekday),
]
_FORMS = [(re.compile(source), read) for source, read in _SOURCES]
