"""What all messages share: the struct options and the JSON codec."""

import json
from functools import cache
from typing import Any, TypeVar, overload

import msgspec

T = TypeVar("T")


class Message(msgspec.Struct, frozen=True, omit_defaults=True):
    """Readers ignore fields they do not know, so two versions can run side by side."""


class Document(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Written by people, so an unknown key is a mistake to point out."""


_encoder = msgspec.json.Encoder()


def encode(value: object) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        return _encoder.encode(
            well_formed(msgspec.to_builtins(value, enc_hook=msgspec.json.decode))
        )


def well_formed(value: Any) -> Any:
    """Replaces lone surrogates, which UTF-8 cannot carry."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [well_formed(item) for item in value]
    return value


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


@overload
def decode(data: bytes, kind: type[T]) -> T: ...
@overload
def decode(data: bytes, kind: object) -> Any: ...
def decode(data: bytes, kind: Any) -> Any:
    try:
        return _decoder(kind).decode(data)
    except msgspec.DecodeError:
        if b"\\ud" not in data.lower():
            raise
    # JavaScript writes half of a pair when it cuts a text, which is legal JSON.
    try:
        return _decoder(kind).decode(encode(json.loads(data)))
    except ValueError as error:
        raise msgspec.DecodeError(f"JSON is malformed: {error}") from None


def as_text(value: object) -> str:
    """A value as it reads inside a sentence: text as it is, nothing as empty, the rest as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else encode(value).decode()
