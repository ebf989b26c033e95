"""The `a2a:` block of an agent's definition."""

from typing import Annotated, Any

from msgspec import Meta, field

from dure.events.base import Document
from dure.events.plans import Count, Seconds
from dure.worker.secrets import SecretRef

HeaderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+$")]


def url_problem(url: object) -> str | None:
    """Why Dure cannot call this address, without repeating a password that is in it."""
    import httpx  # A worker with no remote agent starts without it.

    if not isinstance(url, str) or not url.strip():
        return "is missing or empty"
    try:
        parsed = httpx.URL(url.strip())
        usable = parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        return "is not a URL"
    if not usable:
        return "is not an http:// or https:// URL"
    return "holds a user name or password" if parsed.userinfo else None


class A2ASpec(Document, frozen=True):
    url: str | None = None
    """Where the agent publishes its card, which is then refreshed."""
    card: str | dict[str, Any] | None = None
    """The card itself, or its file."""
    endpoint: str | None = None
    """Where calls go, in place of the address on the card."""

    token: SecretRef | None = None
    headers: dict[HeaderName, SecretRef] = field(default_factory=dict)
    extensions: tuple[str, ...] = ()
    file_hosts: tuple[str, ...] = ()
    """Globs of `host` or `host:port`, besides the agent's own, whose file URLs are fetched."""

    streaming: bool = True
    poll_s: Seconds = 2.0
    probe_s: Seconds | None = 15.0
    """Null: never probe, and count the agent as online."""
    reply_timeout_s: Seconds = 300.0
    unreachable_s: Seconds = 300.0
    """How long a started task may stay out of reach."""
    message_bytes: Count = 64 * 1024**2
    """Of the files sent with a message, and of one reply."""

    def __post_init__(self) -> None:
        if self.url is None and self.card is None:
            raise ValueError("Give `a2a` a `url` or a `card`")
        for name, url in (("url", self.url), ("endpoint", self.endpoint)):
            if url is not None and (problem := url_problem(url)):
                raise ValueError(f"`{name}` {problem}")
