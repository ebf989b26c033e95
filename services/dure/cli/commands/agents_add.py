"""`dure agents add`."""

import asyncio
import time
from pathlib import Path
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from dure.cli.gateway import Gateway
from dure.cli.options import Flag, Json, Several
from dure.cli.output import one_line, print_json, say
from dure.documents import ENDINGS
from dure.events.cards import AgentRecord
from dure.events.errors import Conflict, Invalid
from dure.events.reports import AgentList, AgentStatus
from dure.events.strict import convert
from dure.worker.a2a.access import Access
from dure.worker.a2a.cards import parse_card
from dure.worker.a2a.spec import A2ASpec
from dure.worker.definition import Definition, read_definition

_ONLINE_S: Final = 10.0
_POLL_S: Final = 0.1
_LISTED: Final = 10_000


def agents_add(
    source: str,
    *,
    name: str | None = None,
    repeatable: Flag = False,
    approval: Flag = False,
    caller: Several = (),
    token: str | None = None,
    endpoint: str | None = None,
    file_host: Several = (),
    json: Json = False,
) -> None:
    """Add an agent to the catalogue. Every worker hosts it, with no restart.

    Args:
        source: An A2A agent's address, its card as a .json file, or a .yaml definition.
        name: In place of the name on the card or in the definition.
        repeatable: It may be started again when an attempt is lost.
        approval: Ask the user before each of its steps.
        caller: A principal that may use it. Repeatable. Without one, all may.
        token: Where workers find an A2A agent's bearer token: env:NAME or file:PATH.
        endpoint: Where an A2A agent's calls go, in place of the address on its card.
        file_host: A host whose file URLs in an A2A agent's replies are fetched. Repeatable.
    """
    overlay = {"name": name, "repeatable": repeatable, "approval": approval, "callers": caller}
    remote = {"token": token, "endpoint": endpoint, "file_hosts": file_host}
    definition = _overlaid(_fields_of(source), _given(overlay), _given(remote))
    chosen = definition.name is not None and (name or not source.lower().endswith(".json"))
    if definition.a2a and definition.a2a.url:
        definition = replace(definition, a2a=_with_card(definition.a2a))
    _add(definition.named(""), may_change_kind=bool(chosen), json=json)


def _add(definition: Definition, *, may_change_kind: bool, json: bool) -> None:
    gateway, card = Gateway(), definition.card()
    before = _status(gateway, card.name)
    if before and before.card.kind != card.kind and not may_change_kind:
        raise Conflict(f"A {before.card.kind} agent is named {card.name!r} too. Give --name.")
    gateway.post("/v1/agents", AgentRecord, {"card": card, "definition": definition})
    # Nothing says that an agent known only by its card file is up, so it is not waited for.
    online = _online(
        gateway, card.name, 0 if definition.a2a and not definition.a2a.url else _ONLINE_S
    )
    if json:
        print_json({"name": card.name, "online": online, "replaced": bool(before), "card": card})
        return
    state = "It is online." if online else "It is not online yet: see `dure agents list`."
    say(f"{'Replaced' if before else 'Added'} {one_line(card.name)}. {state}")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _fields_of(source: str) -> dict[str, Any]:
    if "://" in source:
        return {"a2a": {"url": source}}
    path = Path(source).expanduser()
    if path.suffix.lower() == ".py":
        raise Invalid("Python agents are not sent to workers. Put the file in an --agents folder.")
    if path.suffix.lower() not in ENDINGS:
        raise Invalid(
            "Give an address that starts with http:// or https://, or a .json or .yaml file."
        )
    return dict(msgspec.to_builtins(read_definition(path)))


def _overlaid(
    fields: dict[str, Any], overlay: dict[str, Any], remote: dict[str, Any]
) -> Definition:
    if remote and "a2a" not in fields:
        raise Invalid("--token, --endpoint and --file-host are for A2A agents.")
    if remote:
        fields["a2a"] |= remote
    return convert(fields | overlay, Definition)


def _with_card(spec: A2ASpec) -> A2ASpec:
    """Workers hold the credentials. Where this command does not, it asks without them."""
    access = Access(spec)
    try:
        access.credentials()
    except Invalid:
        access = Access(replace(spec, token=None, headers={}))
    spec = replace(spec, card=asyncio.run(access.fetch_card(spec.url or "")))
    Access(spec).check_endpoint(parse_card(spec.card, spec.endpoint).interface.url)
    return spec


def _status(gateway: Gateway, name: str) -> AgentStatus | None:
    listed = gateway.get("/v1/agents", AgentList, limit=_LISTED).agents
    return next((agent for agent in listed if agent.name == name), None)


def _online(gateway: Gateway, name: str, patience_s: float) -> bool:
    deadline = time.monotonic() + patience_s
    while not ((status := _status(gateway, name)) and status.online):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_S)
    return True
