"""Turns what a person wrote into a struct, with errors that name the place and the fix."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from dure.events.base import well_formed
from dure.events.errors import Invalid, suggest

T = TypeVar("T")

Place = tuple[str | int, ...]

_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)


class Misread(Invalid):
    """`place` is the path of keys and indexes to the mistake, for readers that know lines."""

    def __init__(self, detail: str, place: Place, code: str) -> None:
        super().__init__(detail, code=code)
        self.place = place


def convert(value: object, kind: type[T], *, lax: bool = False) -> T:
    """Refuses unknown keys at any depth. `lax` also reads numbers and booleans from text."""
    _check_keys(value, value, _type_info(kind), ())
    try:
        return msgspec.convert(value, kind, strict=not lax)
    except UnicodeEncodeError:
        return convert(well_formed(value), kind, lax=lax)
    except msgspec.ValidationError as error:
        reason, _, path = str(error).partition(" - at ")
        place = tuple(key or int(index) for key, index in re.findall(r"\.(\w+)|\[(\d+)]", path))
        raise Misread(f"{reason}{_where(value, place)}.", place, "invalid_value") from None


def refuse_misspelt(keys: Collection[str], kind: type[msgspec.Struct]) -> None:
    """Refuses a key that is nearly a missing field's name. Any other may be a newer version's."""
    missing = {_letters(name): name for name in kind.__struct_fields__ if name not in keys}
    for key in keys:
        if key in kind.__struct_fields__:
            continue
        typed = _letters(key[:200])
        shuffled = [name for name in missing if sorted(name) == sorted(typed)]
        if near := shuffled or get_close_matches(typed, missing, n=1, cutoff=0.8):
            detail = f"Unknown key {key[:200]!r}. Did you mean {missing[near[0]]!r}?"
            raise Misread(detail, (key,), "unknown_key")


def _letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key).casefold()


def _check_keys(root: object, value: object, kind: inspect.Type, place: Place) -> None:
    if isinstance(kind, inspect.Metadata):
        _check_keys(root, value, kind.type, place)
    elif isinstance(kind, inspect.UnionType):
        # Which struct of several is meant depends on its tag, so msgspec judges those.
        if sum(isinstance(option, inspect.StructType) for option in kind.types) < 2:
            for option in kind.types:
                _check_keys(root, value, option, place)
    elif isinstance(kind, inspect.CollectionType) and isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _check_keys(root, item, kind.item_type, (*place, index))
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            _check_keys(root, item, kind.value_type, (*place, key))
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key, item in value.items():
            if key in fields:
                _check_keys(root, item, fields[key], (*place, key))
            elif key != kind.tag_field:
                detail = f"Unknown key {key!r}{_where(root, place)}. {suggest(str(key), fields)}"
                raise Misread(detail, (*place, key), "unknown_key")


def _where(root: Any, place: Place) -> str:
    """Names a step by its id, as that is how its author knows it."""
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    step, node = "", root
    for part in place:
        try:
            node = node[part]
        except (LookupError, TypeError):
            break
        if isinstance(part, int) and isinstance(node, dict) and "id" in node:
            step = f" (step {node['id']!r})"
    return f" at {path.lstrip('.')}{step}" if path else ""
