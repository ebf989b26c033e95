"""Reads a request's path, query and body into structs."""

from collections.abc import AsyncGenerator
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec.structs import fields
from starlette.requests import Request

from dure.events.base import decode
from dure.events.commands import Name
from dure.events.errors import Invalid, TooLarge
from dure.events.limits import NAME_CHARS, SUBMISSION_BYTES
from dure.events.strict import convert

Seq = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


@cache
def without(kind: Any, *names: str) -> Any:
    """The struct as a client writes it: less what the path says, and with no tag or unknown key."""
    kept: list[Any] = [
        (f.name, f.type, msgspec.field(default=f.default, default_factory=f.default_factory))  # type: ignore[call-overload]
        for f in fields(kind)
        if f.name not in names
    ]
    return msgspec.defstruct(
        kind.__name__ + ("".join(f"Without{name.title()}" for name in names) or "Request"),
        kept,
        kw_only=True,
        forbid_unknown_fields=True,
        namespace={"__doc__": kind.__doc__},
    )


def read_path(request: Request) -> dict[str, str]:
    try:
        return msgspec.convert(request.path_params, dict[str, Name])
    except msgspec.ValidationError:
        detail = f"An id in the path must be 1 to {NAME_CHARS} printable characters."
        raise Invalid(detail) from None


def read_query(request: Request, kind: Any) -> Any:
    """An empty value, as a form sends for a field left alone, counts as not given."""
    given = {name: value for name, value in request.query_params.items() if value}
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError:
        return convert(given, kind, lax=True)  # Slower, but it names the place and the fix.


async def read_body(request: Request, kind: Any) -> Any:
    data = b"".join([piece async for piece in bounded(request, SUBMISSION_BYTES)]) or b"{}"
    try:
        try:
            return decode(data, kind)
        except msgspec.DecodeError:
            return convert(msgspec.json.decode(data.decode("utf-8-sig")), kind)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The body must be JSON in UTF-8: {error}.", code="bad_json") from None


async def bounded(request: Request, most_bytes: int) -> AsyncGenerator[bytes, None]:
    """The body. One that says it is too large is refused unread."""
    size = int(request.headers.get("content-length", 0))
    if size <= most_bytes:
        size = 0
        async for piece in request.stream():
            size += len(piece)
            if size > most_bytes:
                break
            yield piece
    if size > most_bytes:
        raise TooLarge(
            f"This request's body may have {most_bytes:,} bytes at most. "
            "Large content goes to /v1/files, whose limit is the setting file_bytes."
        )


def read_header(request: Request, name: str, kind: Any) -> Any:
    """None if it is missing or empty."""
    try:
        return msgspec.convert(request.headers.get(name) or None, kind | None, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"The header {name} cannot be used: {error}.") from None
