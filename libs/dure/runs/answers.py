"""Reads a person's answer to a question: structured or free text, whole or in part.

What could belong to two fields, or be two values of one, is refused with what to type.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from dure.events.errors import suggest
from dure.events.values import APPROVED, FREE_TEXT, Field, Question
from dure.runs import fields as field_rules
from dure.runs.fields import BadAnswer, checked, exact, expected, numbered_choice, refusal
from dure.runs.spoken import Mention, fold, in_korean, tidy
from dure.runs.spoken.dates import find_dates
from dure.runs.spoken.numbers import find_numbers

_SEPARATOR = re.compile(r"[;\n、，]|(?<!\d),|,(?!\d{3}(?!\d))(?! (?:19|20)\d\d\b)")
_SKIP = re.compile(r"(skip|none|nothing|n/a|-|없음|없어요?|생략|건너뛰기)[.!]?")
_SIGNED_IN = re.compile(
    r"(ok,? )?(i'm |i have |i've |it's |all )?(done|ready|finished|(signed|logged) in)[.!]?"
    r"|(로그인|인증)? ?(완료|했어요?|했습니다|됐어요?|완료했\w+)[.!]?"
)
_DOUBT = re.compile(r"\b(not|don'?t|never|maybe|perhaps)\b|말고|아니|빼고")
_SCANNED_CHARS = 2_000
"""A longer text is not searched for values. It can still be the value of one text field."""


class Reading(NamedTuple):
    values: dict[str, Any]
    rest: str
    """The words that said no value, folded."""


def read_answer(
    question: Question, values: dict[str, Any] | None, text: str | None, now: float | None = None
) -> dict[str, Any]:
    """Valid values for some or all of the question's fields, or `Invalid`.

    "Tomorrow" counts from `now`, by default the time of asking, in the local time zone.
    """
    if not values:
        try:
            return read_text(question, text or "", now).values
        except BadAnswer as error:
            if in_korean(question.text) and in_korean(text or question.text):
                raise _korean_refusal(fields_of(question), error) from None
            raise
    known = {field.name: field for field in fields_of(question)}
    for name in values.keys() - known.keys():
        raise BadAnswer(f"This question has no field {name!r}. {suggest(name, known)}")
    today = _today(question, now)
    return {name: checked(known[name], value, today) for name, value in values.items()}


def read_text(question: Question, text: str, now: float | None = None) -> Reading:
    fields, text = fields_of(question), tidy(text)
    if not any(field.required for field in fields) and _SKIP.fullmatch(fold(text) or "-"):
        return Reading({field.name: None for field in fields}, "")
    if question.kind == "auth" and fields[0].type == "boolean" and _SIGNED_IN.fullmatch(fold(text)):
        text = "yes"
    reader = _Reader(fields, _today(question, now))
    rest = reader.read(text)
    qualified_yes = rest and any(value is True for value in reader.values.values())
    if not reader.values or qualified_yes:
        wanted = " ".join(f"For {field.name}, type {expected(field)}." for field in fields)
        advice = "Type yes or no." if question.kind == "approval" else wanted
        raise BadAnswer(f"That is not a clear answer. {advice}")
    return Reading(reader.values, rest)


def fields_of(question: Question) -> tuple[Field, ...]:
    return question.fields or (APPROVED if question.kind == "approval" else FREE_TEXT,)


def takes_any_text(field: Field) -> bool:
    return field.type == "text" and not field.choices and not field.pattern


def _korean_refusal(fields: Sequence[Field], error: BadAnswer) -> BadAnswer:
    wanted = [f"{field.name}: {field_rules.expected_in_korean(field)}" for field in fields]
    if isinstance(error, field_rules.TwoReadings):
        wanted = [" 또는 ".join(error.readings)]
    elif len(fields) == 1:
        wanted = [field_rules.expected_in_korean(fields[0])]
    return BadAnswer(f"답이 분명하지 않습니다. 이렇게 입력해 주세요 — {'; '.join(wanted)}")


def _today(question: Question, now: float | None) -> date:
    return (
        datetime.fromtimestamp(question.asked_at if now is None else now, UTC).astimezone().date()
    )


def _names(field: Field) -> list[str]:
    names = {field.name, field.name.replace("_", " "), field.label} - {""}
    return sorted(names, key=len, reverse=True)


class _Reader:
    """Fills fields from the surest evidence to the weakest."""

    def __init__(self, fields: Sequence[Field], today: date) -> None:
        self._fields = fields
        self._today = today
        self.values: dict[str, Any] = {}

    @property
    def _open(self) -> list[Field]:
        return [field for field in self._fields if field.name not in self.values]

    def read(self, text: str) -> str:
        """Returns what is left unread."""
        text = self._take_labelled(text)
        if len(self._open) == 1 and (value := self._whole(self._open[0], text)) is not None:
            self._set(self._open[0], value)
            return ""
        if len(text) > _SCANNED_CHARS:
            return fold(text)
        pieces = [piece.strip() for piece in _SEPARATOR.split(text) if piece.strip()]
        if self._take_in_order(pieces):
            return ""
        pieces = self._take_exact(pieces)
        rests = self._scan([fold(piece) for piece in pieces])
        unread = [piece for piece, rest in zip(pieces, rests, strict=True) if fold(piece) == rest]
        if self._take_text(unread):
            rests = [rest for rest in rests if rest not in map(fold, unread)]
        return " ".join(" ".join(rests).split())

    def _set(self, field: Field, value: Any) -> None:
        value = checked(field, value, self._today)
        if self.values.setdefault(field.name, value) != value:
            raise refusal(field, f"That gives both {self.values[field.name]} and {value}.")

    def _whole(self, field: Field, text: str) -> Any:
        value = exact(field, text, self._today)
        return numbered_choice(field, text) if value is None else value

    def _take_labelled(self, text: str) -> str:
        """`account: savings, amount=100`. Returns the text that no label covers."""
        by_name = {name.lower(): field for field in self._fields for name in _names(field)}
        names = "|".join(map(re.escape, sorted(by_name, key=len, reverse=True)))
        rest, *pairs = re.split(rf"(?<!\w)(?ai:({names}))\s*[:=]\s*", text)
        for name, said in zip(pairs[::2], pairs[1::2], strict=True):
            field, said = by_name[name.lower()], said.strip(" ,;\n")
            if not takes_any_text(field) and self._whole(field, said) is None:
                said, *others = _SEPARATOR.split(said)
                rest = ", ".join([rest, *others])
            value = self._whole(field, said)
            self._set(field, said if value is None else value)
        return rest.strip(" ,;\n") if pairs else rest

    def _take_in_order(self, pieces: list[str]) -> bool:
        """One piece for each open field, in the order asked, if every one fits."""
        fields = self._open
        if len(pieces) != len(fields):
            return False
        pairs = list(zip(fields, pieces, strict=True))
        values = [self._whole(field, piece) for field, piece in pairs]
        if None in values or any(takes_any_text(f) and self._takers(p) for f, p in pairs):
            return False
        if sum(field.type in ("number", "integer") for field in fields) > 1 and any(
            re.search(r"[^\W\d]", piece) for field, piece in pairs if field.type != "text"
        ):
            return False  # "3 nights, 2 guests": the words say which is which, not the order.
        for field, value in zip(fields, values, strict=True):
            self._set(field, value)
        return True

    def _takers(self, piece: str) -> list[Field]:
        typed = (field for field in self._open if not takes_any_text(field))
        return [field for field in typed if exact(field, piece, self._today) is not None]

    def _take_exact(self, pieces: list[str]) -> list[str]:
        """Takes the pieces that are a value of exactly one field. Returns the others."""
        takers = [self._takers(piece) for piece in pieces]
        others = []
        for piece, fields in zip(pieces, takers, strict=True):
            names_more = any(
                field_rules.find_choices(field, fold(piece))
                for field in self._fields
                if field not in fields
            )
            if len(fields) == 1 and not names_more:
                self._set(fields[0], exact(fields[0], piece, self._today))
            elif fields and all(field.type == "boolean" for field in fields):
                raise self._which(piece, fields)
            else:
                others.append(piece)
        return others

    def _scan(self, pieces: list[str]) -> list[str]:
        """Finds values among other words. Returns the pieces with those values blanked out."""
        wants_text = any(map(takes_any_text, self._open))
        fields = self._open if wants_text else list(self._fields)
        for kinds in (("pattern",), ("date",), ("choice",), ("number", "integer")):
            group = [field for field in fields if _kind(field) in kinds]
            pieces = [self._scan_piece(piece, group) for piece in pieces]
        return pieces

    def _scan_piece(self, piece: str, fields: list[Field]) -> str:
        claims: dict[tuple[int, int], list[tuple[Field, Any]]] = {}
        for field in fields:
            for value, start, end in self._mentions(field, piece):
                claims.setdefault((start, end), []).append((field, value))
        rest = piece
        for (start, end), claimants in claims.items():
            field, value = self._owner(claimants, piece[:start], piece[start:end], piece[end:])
            if value is None or (not field.choices and _DOUBT.search(piece)):
                raise refusal(field, f"{piece!r} is not clear.")
            if _kind(field) in ("number", "integer"):
                field_rules.refuse_two_readings(field, piece[start:end])
            self._set(field, value)
            rest = rest[:start] + " " * (end - start) + rest[end:]
        return rest

    def _mentions(self, field: Field, piece: str) -> Iterable[Mention[Any]]:
        if field.choices:
            return field_rules.find_choices(field, piece)
        if field.type == "date":
            return find_dates(piece, self._today)
        if field.type != "text":
            return find_numbers(piece)
        return [
            Mention(value, *word.span())
            for word in re.finditer(r"[^\s가-힣]*[^\s가-힣.!?]", piece)
            if re.search(r"[\d@]", word[0])
            and (
                value := exact(field, word[0], self._today)
                or exact(field, word[0].upper(), self._today)
            )
        ]

    def _owner(
        self, claimants: list[tuple[Field, Any]], before: str, said: str, after: str
    ) -> tuple[Field, Any]:
        """Of several fields that could take a value, the one that the words beside it name."""
        if len(claimants) == 1:
            return claimants[0]
        words = [set(re.findall(r"[^\W_]+", fold(f"{f.name} {f.label}"))) for f, _ in claimants]
        shared = set.intersection(*words)
        following = after.split()[:1]
        preceding = [word for word in before.split() if word not in ("is", "of", "my", "the")][-1:]
        counted = claimants[0][0].type in ("number", "integer")
        for beside in (following, preceding) if counted else (preceding, following):
            named = [
                claimant
                for claimant, own in zip(claimants, words, strict=True)
                if any(_same_word(word, name) for word in beside for name in own - shared)
            ]
            if len(named) == 1:
                return named[0]
        raise self._which(said, [field for field, _ in claimants])

    def _take_text(self, pieces: list[str]) -> bool:
        fields = [field for field in self._open if takes_any_text(field)]
        if not pieces or not fields:
            return False
        if len(fields) == 1:
            pieces = [", ".join(pieces)]
        if len(pieces) != len(fields):
            raise self._which(", ".join(pieces), fields)
        for field, piece in zip(fields, pieces, strict=True):
            self._set(field, piece)
        return True

    @staticmethod
    def _which(said: str, fields: Sequence[Field]) -> BadAnswer:
        names = " or ".join(dict.fromkeys(field.name for field in fields))
        example = ", ".join(dict.fromkeys(f"{field.name}: …" for field in fields))
        return BadAnswer(f"It is not clear how {said!r} answers {names}. Type it as {example!r}.")


def _kind(field: Field) -> str:
    return "choice" if field.choices else "pattern" if field.pattern else field.type


def _same_word(word: str, name: str) -> bool:
    if name.isascii():
        return word.strip(".!").removesuffix("s") == name.removesuffix("s")
    return word.startswith(name)
