"""A question's fields as the `requiredParameters` of a status message's metadata."""

from collections.abc import Iterable
from typing import Any, Final, Literal

from dure.events.base import as_text
from dure.events.limits import NAME_CHARS
from dure.events.values import Choice, Field

_FIELDS_MAX: Final = 50
_TYPES: Final[dict[str, Literal["number", "integer", "boolean", "date"]]] = {
    "number": "number",
    "float": "number",
    "integer": "integer",
    "int": "integer",
    "boolean": "boolean",
    "bool": "boolean",
    "date": "date",
}


def parameters_from(fields: Iterable[Field]) -> list[dict[str, Any]]:
    parameters = []
    for field in fields:
        entry = {
            "name": field.name,
            "type": "string" if field.type == "text" else field.type,
            "description": field.label or None,
            "required": field.required,
            "enum": field.values or None,
            "minimum": field.minimum,
            "maximum": field.maximum,
            "keep": None if field.keep else False,
        }
        parameters.append({key: value for key, value in entry.items() if value is not None})
    return parameters


def fields_from(parameters: object) -> tuple[Field, ...]:
    """Reads a list of names or of objects, a mapping by name, or a JSON Schema of an object."""
    fields = {
        name: _field(name, entry)
        for entry in _entries(parameters)[:_FIELDS_MAX]
        if (name := as_text(entry.get("name")).strip()[:NAME_CHARS])
    }
    return tuple(fields.values())


def _entries(parameters: object) -> list[dict[str, Any]]:
    if isinstance(parameters, list):
        return [item if isinstance(item, dict) else {"name": item} for item in parameters]
    if isinstance(parameters, str):
        return [{"name": name} for name in parameters.split(",")]
    if not isinstance(parameters, dict):
        return []
    properties, required = parameters.get("properties"), parameters.get("required")
    if isinstance(properties, dict):
        entries = _entries(properties)
        if isinstance(required, list):
            return [entry | {"required": entry["name"] in required} for entry in entries]
        return entries
    return [_described(entry) | {"name": name} for name, entry in parameters.items()]


def _described(entry: object) -> dict[str, Any]:
    if isinstance(entry, dict):
        return entry
    if not isinstance(entry, str):
        return {}
    return {"type": entry} if entry in (*_TYPES, "string") else {"description": entry}


def _field(name: str, entry: dict[str, Any]) -> Field:
    kind = "date" if entry.get("format") == "date" else as_text(entry.get("type")).lower()
    choices = entry.get("enum") or entry.get("choices") or entry.get("options")
    return Field(
        name,
        _TYPES.get(kind, "text"),
        label=as_text(entry.get("description") or entry.get("label") or entry.get("title")),
        choices=tuple(map(_choice, choices)) if isinstance(choices, list) else (),
        required=entry.get("required") is not False,
        minimum=_number(entry.get("minimum")),
        maximum=_number(entry.get("maximum")),
        # A yes given to one question is no answer to the next.
        keep=entry.get("keep") is not False and _TYPES.get(kind) != "boolean",
    )


def _choice(option: object) -> str | Choice:
    if isinstance(option, dict) and "value" in option:
        label = as_text(option.get("label"))
        return Choice(as_text(option["value"]), (label,) if label else ())
    return as_text(option)


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) else None
