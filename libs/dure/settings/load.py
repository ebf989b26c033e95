"""Gathers settings from their sources."""

import os
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from dure.events.errors import Invalid
from dure.events.strict import convert
from dure.settings.model import ConfigError, Settings


def given_settings(**flags: Any) -> dict[str, Any]:
    """What the flags, the environment and `dure.toml` say. A flag that is None is not given."""
    given = _from_file() | _from_environment()
    return given | {name: value for name, value in flags.items() if value is not None}


def load_settings(**flags: Any) -> Settings:
    """Adds what a running `dure up` left behind, unless another bus is meant."""
    given = given_settings(**flags)
    settings = _checked(given, "Settings")
    if not settings.running_file.exists():
        return settings
    running = msgspec.json.decode(settings.running_file.read_bytes(), type=dict[str, Any])
    if given.get("nats_url", running["nats_url"]) != running["nats_url"]:
        return settings
    return _checked(running | given, str(settings.running_file))


def _checked(values: dict[str, Any], source: str) -> Settings:
    try:
        return convert(values, Settings, lax=True)
    except Invalid as error:
        raise ConfigError(f"{source}: {error}") from None


def _from_file() -> dict[str, Any]:
    if not (found := sorted(Path().glob("dure.[tT][oO][mM][lL]"))):
        return {}
    path = found[-1]
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None
    _checked(values, str(path))
    return values


def _from_environment() -> dict[str, Any]:
    names = {name: f"DURE_{name.upper()}" for name in Settings.__struct_fields__}
    return {name: os.environ[var] for name, var in names.items() if os.environ.get(var)}
