"""The `command:` block of an agent's definition."""

import re
from typing import Annotated, Final, Literal

from msgspec import Meta, field

from dure.events.base import Document
from dure.events.errors import suggest
from dure.events.plans import Seconds
from dure.worker.secrets import SecretRef

PLACEHOLDERS: Final = ("input", "prompt", "files", "idempotency_key")
_PLACEHOLDER: Final = re.compile(r"\{\{\s*(\w+)\s*\}\}")

Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


def placeholder(argument: str) -> str | None:
    """The name in an argument that is nothing but `{{name}}`."""
    match = _PLACEHOLDER.fullmatch(argument)
    return match[1] if match else None


class CommandSpec(Document, frozen=True):
    run: Annotated[tuple[str, ...], Meta(min_length=1)]
    """The program and its arguments."""
    stdin: Literal["input", "prompt", "none"] | None = None
    """Omitted: the input, unless an argument carries it or the prompt."""
    output: Literal["text", "json"] = "text"
    files: tuple[str, ...] | None = None
    """Globs of the written files that become output. Omitted: all, or none in a `workdir`."""
    workdir: str | None = None
    """Omitted: a new folder for each attempt."""
    env: dict[Variable, str] = field(default_factory=dict)
    inherit: tuple[Variable, ...] = ()
    """Variables passed on from the worker."""
    secrets: dict[Variable, SecretRef] = field(default_factory=dict)
    timeout_s: Seconds = 3_600.0
    exit_codes: tuple[int, ...] = (0,)
    """Those that mean success."""

    def __post_init__(self) -> None:
        if placeholder(self.run[0]):
            raise ValueError("The first item of `run` names the program, so it is no placeholder")
        for argument in self.run:
            name = placeholder(argument)
            if name and name not in PLACEHOLDERS:
                hint = suggest(name, PLACEHOLDERS)
                raise ValueError(f"{argument} in `run` is no placeholder. {hint}")
            if not name and set(_PLACEHOLDER.findall(argument)) & set(PLACEHOLDERS):
                raise ValueError(
                    f"In {argument!r}, make the placeholder an argument of its own, "
                    "so that its text cannot be read as code"
                )
