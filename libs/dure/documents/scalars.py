"""Gives unquoted scalars their meaning from the type that is expected where they stand.

YAML would read `no` as false, `1.10` as 1.1 and `007` as 7. Here they stay as typed, unless the
place takes only a boolean or a number.
"""

import math
import re
from collections.abc import Iterator
from typing import Any, Final

from msgspec import inspect

from dure.documents.tree import Node

_ANY: Final = inspect.AnyType()
_NULLS: Final = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS: Final = {"true": True, "false": False}
_SWITCHES: Final = _BOOLEANS | {"yes": True, "on": True, "no": False, "off": False}
_INTEGER: Final = re.compile(r"[-+]?[0-9]+(_[0-9]{3})*")
_DECIMAL: Final = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NUMBER_CHARS: Final = 1_000


def interpret(node: Node, expected: list[inspect.Type]) -> Any:
    """The node as builtins."""
    if isinstance(node.value, str) and node.style == "text":
        return node.value
    kinds = list(_flatten(expected))
    if isinstance(node.value, str):
        return _scalar(node.value, node.style == "json", {type(kind) for kind in kinds})
    if isinstance(node.value, list):
        items = [kind.item_type for kind in kinds if isinstance(kind, inspect.CollectionType)]
        return [interpret(item, items or [_ANY]) for item in node.value]
    return {key: interpret(item, _at(key, kinds)) for key, (_, item) in node.value.items()}


def _flatten(kinds: list[inspect.Type]) -> Iterator[inspect.Type]:
    for kind in kinds:
        if isinstance(kind, inspect.UnionType):
            yield from _flatten(list(kind.types))
        elif isinstance(kind, inspect.Metadata):
            yield from _flatten([kind.type])
        elif isinstance(kind, inspect.LiteralType):
            yield from (inspect.type_info(type(value)) for value in kind.values)
        else:
            yield kind


def _at(key: str, kinds: list[inspect.Type]) -> list[inspect.Type]:
    found = [kind.value_type for kind in kinds if isinstance(kind, inspect.DictType)]
    for kind in kinds:
        if isinstance(kind, inspect.StructType):
            found += [field.type for field in kind.fields if field.encode_name == key]
    return found or [_ANY]


def _scalar(text: str, from_json: bool, kinds: set[type]) -> Any:
    if text in _NULLS:
        is_a_word = text and not from_json and inspect.NoneType not in kinds
        return text if is_a_word and inspect.StrType in kinds else None
    if inspect.AnyType in kinds:
        return _free(text, from_json)
    if inspect.BoolType in kinds:
        words = _BOOLEANS if inspect.StrType in kinds else _SWITCHES
        if text.lower() in words:
            return words[text.lower()]
    if kinds & {inspect.IntType, inspect.FloatType} and (number := _number(text)) is not None:
        return number if inspect.StrType not in kinds or str(number) == text else text
    return text


def _free(text: str, from_json: bool) -> Any:
    """Where anything may stand, a YAML number must read back exactly as it was typed."""
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    number = _number(text)
    return number if number is not None and (from_json or str(number) == text) else text


def _number(text: str) -> int | float | None:
    if len(text) > _NUMBER_CHARS:
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) and math.isfinite(float(text)) else None
