"""The bus's contract as an AsyncAPI document and as JSON Schemas, generated from the structs."""

from importlib.metadata import version
from typing import Any, Final

import msgspec

from dure.events.cards import Card
from dure.events.commands import Command, Submission
from dure.events.errors import Problem
from dure.events.facts import Event
from dure.events.files import FileCall
from dure.events.hub import Announce, HubCall
from dure.events.plans import Plan
from dure.events.subjects import Subjects
from dure.events.views import RunUpdate, RunView
from dure.events.work import Receipt, StepRequest, Verdict

_CHANNELS: Final[dict[str, tuple[Any, str, tuple[str, ...]]]] = {
    "submit": (Submission, "receive", ("principal",)),
    "events": (Event, "send", ("principal", "run")),
    "updates": (RunUpdate, "send", ("principal", "run")),
    "results": (RunView, "send", ("principal",)),
    "commands": (Command, "receive", ("principal",)),
    "hub": (HubCall, "receive", ("principal",)),
    "files": (FileCall, "receive", ("principal",)),
    "announce": (Announce, "receive", ("agent",)),
    "work": (StepRequest, "send", ("agent", "queue", "dispatch")),
    "receipts": (list[Receipt], "receive", ("lane", "agent")),
    "verdicts": (Verdict, "send", ("agent", "worker")),
    "agent_files": (FileCall, "receive", ("agent",)),
}
"""By the name of the subject: what it carries, what Dure does on it, and its tokens."""

_SCHEMAS: Final[dict[str, Any]] = {
    "plan": Plan,
    "submission": Submission,
    "run": RunView,
    "event": Event,
    "command": Command,
    "card": Card,
    "step-request": StepRequest,
    "receipt": Receipt,
    "problem": Problem,
}


def json_schemas() -> dict[str, dict[str, Any]]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {name: dialect | msgspec.json.schema(kind) for name, kind in _SCHEMAS.items()}


def asyncapi(namespace: str) -> dict[str, Any]:
    payloads, components = msgspec.json.schema_components(
        [kind for kind, _, _ in _CHANNELS.values()], ref_template="#/components/schemas/{name}"
    )
    channels, operations = {}, {}
    for (name, (_, action, tokens)), payload in zip(_CHANNELS.items(), payloads, strict=True):
        subject = getattr(Subjects(namespace), name)
        channels[name] = {
            "address": subject(*(f"{{{token}}}" for token in tokens)),
            "description": subject.__doc__,
            "parameters": {token: {} for token in tokens},
            "messages": {name: {"payload": _plain(payload)}},
        }
        operations[name] = {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Dure on NATS", "version": version("dure")},
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": components},
    }


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """AsyncAPI reads `discriminator` its own way. The tags in the schemas say the same."""
    return {key: value for key, value in schema.items() if key != "discriminator"}
