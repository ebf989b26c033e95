"""The `llm:` block of an agent's definition."""

from typing import Annotated, Literal

from msgspec import Meta, field

from dure.events.base import Document
from dure.events.plans import Count, Seconds
from dure.worker.secrets import SecretRef

Builtin = Literal["delegation", "memory", "ask_user", "read_file", "write_file"]


class ToolSource(Document, frozen=True):
    """One MCP server or Python module, and which of its tools the agent may use."""

    allow: Annotated[tuple[str, ...], Meta(min_length=1)]
    """Names or globs, like `repeatable` and `approval`."""
    mcp: str | tuple[str, ...] | None = None
    """The URL of a server, or the program and arguments that start one."""
    python: str | None = None
    """A module whose functions are the tools."""
    repeatable: tuple[str, ...] = ()
    """Tools that may be called again when the outcome of a call is unknown."""
    approval: tuple[str, ...] = ()
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{0,32}$")] = ""
    timeout_s: Seconds = 120.0
    env: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, SecretRef] = field(default_factory=dict)
    """Environment variables of a server that is started; headers of one at a URL."""
    token: SecretRef | None = None
    """Sent to a URL as a bearer token."""

    def __post_init__(self) -> None:
        if bool(self.mcp) == bool(self.python):
            raise ValueError("Give each entry of `tools` either `mcp` or `python`")
        remote = isinstance(self.mcp, str)
        if isinstance(self.mcp, str) and not self.mcp.startswith(("http://", "https://")):
            raise ValueError("Write `mcp` as a URL, or as a list such as [python, server.py]")
        if self.token and not remote:
            raise ValueError("`token` is for an MCP server at a URL")
        if self.env and (remote or self.python):
            raise ValueError("`env` is for an MCP server that is started as a program")
        if self.secrets and self.python:
            raise ValueError("`secrets` is for an MCP server")


class LlmSpec(Document, frozen=True):
    prompt: Annotated[str, Meta(min_length=1)]
    model: str | None = None
    output: Literal["text", "json"] = "text"
    tools: tuple[ToolSource, ...] = ()
    builtin: tuple[Builtin, ...] = ("delegation", "memory", "ask_user", "read_file")

    turns_max: Count = 25
    tokens_max: Count = 500_000
    """Read and written, over all turns of one step."""
    reply_tokens: Count | None = None
    context_tokens: Annotated[int, Meta(ge=500)] = 60_000
    """Above this, earlier turns are replaced by a summary."""
    result_chars: Annotated[int, Meta(ge=100)] = 20_000
    """Of one tool result, as the model sees it."""
