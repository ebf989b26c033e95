"""Between protobuf's JSON values and Python's."""

from collections.abc import Iterable
from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Struct, Value

from a2a.types import Part


def plain(value: Value | Struct) -> Any:
    """Protobuf has only floats, so whole numbers are made integers again."""
    return _whole(MessageToDict(value))


def _whole(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in sorted(value.items())}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    exact = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return int(value) if exact else value


def data_part(value: Any) -> Part:
    return Part(data=ParseDict(value, Value()), media_type="application/json")


def text_of(parts: Iterable[Part], separator: str = "\n") -> str:
    return separator.join(part.text for part in parts if part.text)
