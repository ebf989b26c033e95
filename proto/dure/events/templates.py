"""Templates: `{{request}}`, `{{item}}`, `{{step.output}}`, `{{step.summary}}` and paths below.

Values are put in once and never read again, so text from users and agents stays text.
`{{"{{"}}` writes two literal braces.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne
from typing import Any, Final
from unicodedata import normalize

from dure.events.base import as_text, encode
from dure.events.errors import Invalid, TooLarge
from dure.events.limits import EXPANDED_CHARS, NESTING_LEVELS

Reference = tuple[str, ...]
Lookup = Callable[[Reference], Any]

BUILT_IN: Final = frozenset({"request", "item", "index", "parameters"})
ATTRIBUTES: Final = ("output", "summary", "status")

_OPEN: Final = "{{"
_ESCAPE: Final = '{{"{{"}}'
_PLACEHOLDER: Final = re.compile(r'\{\{(?:("\{\{")|\s*+([^\s{}"]++)\s*+)\}\}')
_SIGNS: Final = {"==": eq, "!=": ne, "<=": le, ">=": ge, "<": lt, ">": gt}
_OPERAND: Final = r"""\{\{[^{}]*+\}\}|'[^']*+'|"[^"]*+"|[\w.+-]++"""
_CONDITION: Final = re.compile(
    rf"(?P<not>not\s++)?(?P<left>{_OPERAND})"
    rf"(?:\s*+(?P<sign>{'|'.join(_SIGNS)})\s*+(?P<right>{_OPERAND}))?"
)
_NUMBER: Final = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d{1,3})?")


class BadTemplate(Invalid):
    code = "bad_template"


def escape(text: str) -> str:
    """The template that expands to exactly this text."""
    return text.replace(_OPEN, _ESCAPE)


def parse(template: str) -> tuple[str | Reference, ...]:
    if _OPEN not in template:
        return (template,)
    return _parse_short(template) if len(template) < 500 else _parse(template)


def _parse(template: str) -> tuple[str | Reference, ...]:
    parts: list[str | Reference] = []
    start = 0
    for match in _PLACEHOLDER.finditer(template):
        parts.append(_literal(template[start : match.start()]))
        parts.append(_OPEN if match[1] else tuple(normalize("NFC", match[2]).split(".")))
        start = match.end()
    parts.append(_literal(template[start:]))
    return tuple(part for part in parts if part)


_parse_short = lru_cache(maxsize=16_384)(_parse)


def _literal(text: str) -> str:
    if (start := text.find(_OPEN)) >= 0:
        raise BadTemplate(
            f"{text[start : start + 40]!r} is not a reference. Write one as "
            f"{{{{step.output}}}}, or write {_ESCAPE} for two literal braces."
        )
    return text


def is_plain(template: Any) -> bool:
    """A quick test that most inputs pass: no reference, and too small to be nested too deeply."""
    if type(template) is str:
        return _OPEN not in template
    data = encode(template)
    return b"{{" not in data and data.count(b"{") + data.count(b"[") <= NESTING_LEVELS


def references(template: Any, depth: int = 0) -> Iterator[Reference]:
    if depth > NESTING_LEVELS:
        raise BadTemplate(f"It is nested more than {NESTING_LEVELS} levels deep.")
    if isinstance(template, str):
        yield from (part for part in parse(template) if not isinstance(part, str))
    elif isinstance(template, dict | list | tuple):
        for item in template.values() if isinstance(template, dict) else template:
            yield from references(item, depth + 1)


def expand_text(template: str, lookup: Lookup) -> str:
    return template if _OPEN not in template else _Expansion(lookup).text(template)


def expand_value(template: Any, lookup: Lookup) -> Any:
    """Like `expand_text`, but a string that is one reference keeps that value's type."""
    return _Expansion(lookup).value(template)


class _Expansion:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._chars_left = EXPANDED_CHARS

    def _counted(self, text: str) -> str:
        self._chars_left -= len(text)
        if self._chars_left < 0:
            raise TooLarge(
                f"The template expands to more than {EXPANDED_CHARS:,} characters. "
                "Refer to summaries, or pass the content as a file."
            )
        return text

    def text(self, template: str) -> str:
        return "".join(
            part if isinstance(part, str) else self._counted(as_text(self._lookup(part)))
            for part in parse(template)
        )

    def value(self, template: Any) -> Any:
        if isinstance(template, dict):
            return {key: self.value(item) for key, item in template.items()}
        if isinstance(template, list | tuple):
            return [self.value(item) for item in template]
        if not isinstance(template, str):
            return template
        parts = parse(template)
        if len(parts) != 1 or isinstance(parts[0], str):
            return self.text(template)
        found = self._lookup(parts[0])
        self._counted(as_text(found))
        return found


def descend(value: Any, path: Reference, whole: Reference) -> Any:
    """Follows keys and indexes. Below nothing there is nothing; a wrong key is an error."""
    for key in path:
        if value is None:
            return None
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key[:18]) < len(value):
            value = value[int(key[:18])]
        else:
            has = f" It has: {', '.join(list(value)[:20])}." if isinstance(value, dict) else ""
            raise BadTemplate(f"{{{{{'.'.join(whole)}}}}} has no {key!r}.{has}")
    return value


def parse_condition(condition: str) -> re.Match[str]:
    """A `when`: one reference, or two values compared, with or without `not` before."""
    match = _CONDITION.fullmatch(condition.strip())
    if match and (_OPEN in condition or (not match["sign"] and match["left"] in ("true", "false"))):
        return match
    raise BadTemplate(
        f"{condition[:80]!r} is not a condition. Write {{{{a.output}}}}, not {{{{a.output}}}}, or "
        f"one comparison such as {{{{a.output}}}} == 'some text' ({' '.join(_SIGNS)})."
    )


def holds(condition: str, lookup: Lookup) -> bool:
    match = parse_condition(condition)
    return _compare(match, lookup) != bool(match["not"])


def _compare(match: re.Match[str], lookup: Lookup) -> bool:
    first, sign = _operand(match["left"], lookup), match["sign"]
    if not sign:
        return first.lower() not in ("", "false", "no", "null", "0", "0.0", "[]", "{}")
    second = _operand(match["right"], lookup)
    if _NUMBER.fullmatch(first) and _NUMBER.fullmatch(second):
        return bool(_SIGNS[sign](Decimal(first), Decimal(second)))
    if sign not in ("==", "!="):
        raise BadTemplate(f"{first[:40]!r} {sign} {second[:40]!r} needs two numbers.")
    return bool(_SIGNS[sign](first, second))


def _operand(side: str, lookup: Lookup) -> str:
    return expand_text(side[1:-1] if side[0] in "'\"" else side, lookup).strip()
