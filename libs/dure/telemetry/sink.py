"""Finished spans, and where this process puts them."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple, Protocol

Value = str | bool | int | float | tuple[str, ...] | list[str] | None
Attributes = Mapping[str, Value]


class Kind(IntEnum):
    """Numbered as in OTLP."""

    INTERNAL = 1
    SERVER = 2
    CLIENT = 3
    CONSUMER = 5


class Finished(NamedTuple):
    """Ids are in hex and times in seconds. An `error.type` attribute marks a failure."""

    service: str
    trace_id: str
    id: str
    parent: str | None
    name: str
    kind: Kind
    start: float
    end: float
    attributes: Attributes


class Sink(Protocol):
    namespace: str
    content: bool
    """Whether prompts and outputs may be recorded."""
    sent_until: float
    """Every span that was added before this time has left."""

    def add(self, spans: Iterable[Finished], *, urgent: bool = False) -> None:
        """Spans leave in the order they were added. Other processes build on an urgent one."""

    def samples(self, trace_id: str, caller_sampled: bool | None) -> bool: ...


active: Sink | None = None
