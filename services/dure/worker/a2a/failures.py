"""What a failed call says about the remote task, and so about the step."""

from dataclasses import dataclass
from typing import Final, Literal

import httpx
from a2a.client.errors import A2AClientError
from a2a.utils.errors import A2AError, InternalError
from google.protobuf.json_format import Error as ProtobufError

from dure.events.errors import DureError
from dure.events.values import excerpt
from dure.outbound import reason_of, retry_after_s

CALL_ERRORS: Final = (
    A2AError,
    DureError,
    httpx.HTTPError,
    ProtobufError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
)
"""The SDK lets built-in errors through when a reply has the wrong shape."""

_NEVER_SENT: Final = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


@dataclass(frozen=True)
class Trouble:
    """`unsent`: the agent did not take the call. `lost`: it may have. `error`: it broke on it.
    `final`: it refused it, or answered outside the protocol."""

    kind: Literal["unsent", "lost", "error", "final"]
    text: str
    retry_after_s: float | None = None
    garbled: bool = False
    """The reply is not A2A, so it may be that of a proxy and not the agent's last word."""


def trouble_of(error: BaseException) -> Trouble:
    cause = error.__cause__ if isinstance(error, A2AClientError) else error
    if isinstance(cause, httpx.HTTPStatusError):
        return _of_status(cause.response)
    if isinstance(cause, _NEVER_SENT):
        return Trouble("unsent", f"The agent cannot be reached: {reason_of(cause)}.")
    if isinstance(cause, httpx.TransportError):
        return Trouble("lost", f"The connection to the agent broke: {reason_of(cause)}.")
    if isinstance(error, DureError):
        return Trouble("final", f"The agent cannot be called. {error}")
    detail = excerpt(reason_of(error))
    if isinstance(error, A2AError) and not isinstance(error, A2AClientError):
        kind: Literal["error", "final"] = "error" if isinstance(error, InternalError) else "final"
        return Trouble(kind, f"The agent answered with {type(error).__name__}: {detail}.")
    return Trouble("final", f"The agent's reply is not valid A2A: {detail}.", garbled=True)


def _of_status(response: httpx.Response) -> Trouble:
    status = response.status_code
    text = f"The agent answered HTTP {status}."
    if status in (429, 503):
        return Trouble("unsent", text, retry_after_s(response.headers.get("retry-after", "")))
    if status in (401, 403):
        return Trouble("final", f"{text} Check `a2a.token` or `a2a.headers` in its definition.")
    if status in (408, 502, 504):
        return Trouble("lost", text)
    return Trouble("error", text) if status >= 500 else Trouble("final", text, garbled=True)
