"""W3C trace context. A run's `traceparent` names its root span and says if it is sampled."""

import re
from hashlib import blake2b
from os import urandom
from typing import Final, NamedTuple

from dure.telemetry import sink

_TRACEPARENT: Final = re.compile(
    r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(?:-.*)?"
)


class Context(NamedTuple):
    trace_id: str
    span_id: str
    sampled: bool

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-0{self.sampled:d}"


def parse(traceparent: str | None) -> Context | None:
    """A malformed header counts as none, as the standard asks."""
    match = _TRACEPARENT.fullmatch(traceparent or "")
    return Context(match[1], match[2], bool(int(match[3], 16) & 1)) if match else None


def new_trace(caller_traceparent: str | None) -> tuple[str, str | None]:
    """A run's `traceparent` and its caller's span. This is the run's one sampling decision.

    An executor without an exporter samples nothing, as its runs would have no root span.
    """
    caller = parse(caller_traceparent)
    trace_id = caller.trace_id if caller else urandom(16).hex()
    sampled = sink.active is not None and sink.active.samples(
        trace_id, caller.sampled if caller else None
    )
    return Context(trace_id, new_span_id(), sampled).traceparent, caller.span_id if caller else None


def new_span_id() -> str:
    return urandom(8).hex()


def derived_span_id(root: str, seq: int) -> str:
    """The same in every executor, so that a span sent twice is one span."""
    return blake2b(f"{root}/{seq}".encode(), digest_size=8).hexdigest()
