"""Errors that reach users. Every interface shows the same code and sentence."""

from collections.abc import Iterable
from difflib import get_close_matches

from dure.events.base import Message


class Problem(Message, frozen=True):
    """An error on the wire. `status` is the HTTP status that fits it."""

    code: str
    detail: str
    status: int


class DureError(Exception):
    code = "error"
    status = 400

    def __init__(self, detail: str, *, code: str | None = None) -> None:
        super().__init__(detail)
        if code:
            self.code = code

    @property
    def problem(self) -> Problem:
        return Problem(self.code, str(self), self.status)

    @staticmethod
    def from_problem(problem: Problem) -> "DureError":
        kind = _BY_STATUS.get(problem.status, DureError)
        error = kind(problem.detail, code=problem.code)
        error.status = problem.status
        return error


class Forbidden(DureError):
    code = "forbidden"
    status = 403


class NotFound(DureError):
    code = "not_found"
    status = 404


class Conflict(DureError):
    code = "conflict"
    status = 409


class TooLarge(DureError):
    code = "too_large"
    status = 413


class Invalid(DureError):
    code = "invalid"
    status = 422


class Overloaded(DureError):
    code = "overloaded"
    status = 429


class Unavailable(DureError):
    code = "unavailable"
    status = 503


_BY_STATUS: dict[int, type[DureError]] = {
    kind.status: kind
    for kind in (Forbidden, NotFound, Conflict, TooLarge, Invalid, Overloaded, Unavailable)
}


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists some."""
    names = sorted(known)
    if nearest := get_close_matches(typed, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    if not names:
        return "There are none to choose from."
    return f"Use one of: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."
