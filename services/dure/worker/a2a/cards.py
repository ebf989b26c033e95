"""Reads A2A cards as they are really published: only what calling the agent needs is required."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final

from dure.events.cards import Skill
from dure.events.errors import Invalid
from dure.worker.a2a.spec import url_problem

_BINDINGS: Final = {
    "JSONRPC": "JSONRPC",
    "JSON-RPC": "JSONRPC",
    "JSONRPC2": "JSONRPC",
    "HTTP+JSON": "HTTP+JSON",
    "REST": "HTTP+JSON",
}
_MODES: Final = {"text": "text/*", "json": "application/json", "data": "application/json"}


@dataclass(frozen=True)
class Interface:
    url: str
    binding: str
    version: str
    """`1.0` or `0.3`, whose wire format also serves the versions before it."""
    tenant: str = ""


@dataclass(frozen=True)
class RemoteCard:
    name: str
    description: str
    skills: tuple[Skill, ...]
    accepts: tuple[str, ...]
    interface: Interface
    streaming: bool


def parse_card(raw: object, endpoint: str | None = None) -> RemoteCard:
    if not isinstance(raw, dict):
        raise _refused("An A2A card is a JSON object with a `name` and a `url`.")
    if not (name := _text(raw.get("name"))):
        raise _refused("The card's `name` is missing or empty.")
    skills = _objects(raw.get("skills"))
    modes = _texts(raw.get("defaultInputModes"))
    modes += tuple(mode for skill in skills for mode in _texts(skill.get("inputModes")))
    capabilities = raw.get("capabilities")
    return RemoteCard(
        name=name,
        description=_text(raw.get("description")),
        skills=tuple(map(_skill, skills)),
        accepts=tuple(dict.fromkeys(map(_media_glob, modes))) or ("*/*",),
        interface=_best_interface(raw, endpoint),
        streaming=isinstance(capabilities, dict) and capabilities.get("streaming") is True,
    )


def _best_interface(raw: dict[str, Any], endpoint: str | None) -> Interface:
    """The card's first choice among those of the newest version that Dure speaks."""
    usable, problems = [], []
    for prefix, binding_key, offer in _offers(raw):
        url = endpoint or offer.get("url")
        binding = _text(offer.get(binding_key)) or "JSONRPC"
        version = str(offer.get("protocolVersion") or "0.3").strip().lstrip("v")
        major = version.partition(".")[0]
        if problem := url_problem(url):
            problems.append(f"`{prefix}url` {problem}. Correct it, or set `a2a.endpoint`.")
        elif binding.upper() not in _BINDINGS:
            problems.append(
                f"`{prefix}{binding_key}` is {binding!r}. Dure speaks JSONRPC and HTTP+JSON."
            )
        elif major not in ("0", "1"):
            problems.append(f"`{prefix}protocolVersion` is {version!r}. Dure speaks 1.0 and 0.3.")
        else:
            spoken = "1.0" if major == "1" else "0.3"
            tenant = _text(offer.get("tenant"))
            usable.append(Interface(_text(url), _BINDINGS[binding.upper()], spoken, tenant))
    if not usable:
        raise _refused(f"The card's {problems[0]}")
    return max(usable, key=lambda interface: interface.version)


def _offers(raw: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each interface, with the path to it and its key for the binding."""
    for index, offer in enumerate(_objects(raw.get("supportedInterfaces"))):
        yield f"supportedInterfaces[{index}].", "protocolBinding", {"protocolVersion": "1"} | offer
    yield "", "preferredTransport", raw
    for index, offer in enumerate(_objects(raw.get("additionalInterfaces"))):
        version = {"protocolVersion": raw.get("protocolVersion")}
        yield f"additionalInterfaces[{index}].", "transport", version | offer


def _skill(raw: dict[str, Any]) -> Skill:
    return Skill(
        id=_text(raw.get("id")),
        name=_text(raw.get("name")),
        description=_text(raw.get("description")),
        tags=_texts(raw.get("tags")),
        examples=_texts(raw.get("examples")),
    )


def _media_glob(mode: str) -> str:
    mode = mode.partition(";")[0].strip().lower()
    if "/" in mode:
        return mode
    return _MODES.get(mode, f"{mode}/*" if mode in ("image", "audio", "video") else "*/*")


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _texts(value: object) -> tuple[str, ...]:
    return tuple(filter(None, map(_text, value if isinstance(value, list) else [value])))


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _refused(detail: str) -> Invalid:
    return Invalid(detail, code="invalid_card")
