"""Structured replies: the schema that endpoints accept in strict mode, and reading the JSON."""

import json
import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, Final, Generic, TypeVar, cast

import msgspec

from dure.events.errors import Invalid, suggest

T = TypeVar("T")
Schema = dict[str, Any]

ENUM_VALUES_MAX: Final = 250
"""Endpoints limit the size of enums. Longer lists of choices are only checked on arrival."""
_STARTS_MAX: Final = 50
_DROPPED: Final = frozenset({"default", "discriminator", "title", "minLength", "maxLength"})
_JSON_TYPES: Final = {str: "string", int: "integer"}


@cache
def _components(kind: Hashable) -> tuple[Schema, dict[str, Schema]]:
    (root,), definitions = msgspec.json.schema_components([kind])
    return root, definitions


class ReplyFormat(Generic[T]):
    """The shape of one reply. `choices` confines every field of a name to the given texts."""

    def __init__(self, kind: type[T], choices: Mapping[str, Collection[str]]) -> None:
        self._kind = kind
        self._choices = choices
        self._root, self._definitions = _components(cast(Hashable, kind))
        self.name = kind.__name__
        self.strict = True
        """False if some part takes any key or value, which strict mode cannot express."""
        self._used: dict[str, Schema] = {}
        self.schema = self._tightened(self._resolved(self._root))
        if self._used:
            self.schema["$defs"] = self._used

    def _resolved(self, node: Schema) -> Schema:
        return self._definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    def _tightened(self, node: Schema, field: str = "") -> Schema:
        if "$ref" in node:
            return self._reference(node)
        tight = {key: value for key, value in node.items() if key not in _DROPPED}
        if "properties" in node:
            fields = node["properties"]
            tight["properties"] = {name: self._tightened(fields[name], name) for name in fields}
            return tight | {"required": list(fields), "additionalProperties": False}
        if "anyOf" in node:
            return tight | {"anyOf": [self._tightened(option, field) for option in node["anyOf"]]}
        if isinstance(node.get("items"), dict):
            return tight | {"items": self._tightened(node["items"], field)}
        if "enum" in node:
            kinds = {_JSON_TYPES.get(type(value), "null") for value in node["enum"]}
            return tight | {"type": kinds.pop() if len(kinds) == 1 else sorted(kinds)}
        if isinstance(node.get("additionalProperties"), dict):
            tight["additionalProperties"] = self._tightened(node["additionalProperties"])
        if node.get("type") in (None, "object", "array"):
            self.strict = False
        names = self._choices.get(field, ())
        if node.get("type") == "string" and 0 < len(names) <= ENUM_VALUES_MAX:
            tight["enum"] = list(dict.fromkeys(names))
        return tight

    def _reference(self, node: Schema) -> Schema:
        name = node["$ref"].rpartition("/")[2]
        if name not in self._used:
            self._used[name] = {}  # Taken first, so that a recursive struct ends here.
            self._used[name] = self._tightened(self._definitions[name])
        return {"$ref": node["$ref"]}

    def read(self, text: str) -> T:
        """The first JSON object in the text that fits. The error is worded for the model."""
        problem: Invalid | None = None
        for value in json_objects(text):
            try:
                return msgspec.convert(self._cleaned(value, self._root), self._kind, strict=False)
            except (msgspec.ValidationError, Invalid) as error:
                problem = problem or Invalid(f"{str(error).rstrip('.')}.")
        raise problem or Invalid("The reply holds no complete JSON object.")

    def _cleaned(self, value: Any, node: Schema, field: str = "") -> Any:
        """Checks choices, and drops the nulls that models write for fields with a default."""
        options = [self._resolved(option) for option in node.get("anyOf", [node])]
        if isinstance(value, str) and field in self._choices and value not in self._choices[field]:
            hint = suggest(value, self._choices[field])
            raise Invalid(f"{value!r} is not allowed as {field}. {hint}")
        if isinstance(value, list):
            items: Schema = next((option["items"] for option in options if option.get("items")), {})
            return [self._cleaned(item, items, field) for item in value]
        structs = [option for option in options if "properties" in option]
        if not (isinstance(value, dict) and structs):
            return value
        fields = {name: kind for struct in structs for name, kind in struct["properties"].items()}
        if fields and value and not fields.keys() & value.keys():
            raise Invalid(f"Expected an object with the keys {', '.join(fields)}.")
        required = {name for struct in structs for name in struct.get("required", ())}
        return {
            name: self._cleaned(item, fields[name], name)
            for name, item in value.items()
            if name in fields and (item is not None or name in required)
        }


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Outermost objects, wherever they stand: bare, in a code fence, or after some prose."""
    decoder = json.JSONDecoder(strict=False)
    opening = re.compile(r'\{\s*["}]')
    position = 0
    for _ in range(_STARTS_MAX):
        if not (match := opening.search(text, position)):
            return
        position = len(text)
        with suppress(RecursionError):
            try:
                value, position = decoder.raw_decode(text, match.start())
            except json.JSONDecodeError as error:
                # Going on from the mistake keeps a part of a broken object from passing as whole.
                position = max(error.pos, match.end())
            else:
                yield value
