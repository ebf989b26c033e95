"""Refuses submissions before they are published, so that overload loses nothing accepted."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Final

import nats.errors

from dure.bus import Bus
from dure.events.errors import Overloaded

_MEASURE_EVERY_S: Final = 1.0
_FULL: Final = 0.9


class Admission:
    def __init__(self, bus: Bus) -> None:
        self._bus, self._settings = bus, bus.settings
        self._buckets: dict[str, tuple[float, float]] = {}
        self._in_flight = self._backlog = 0
        self._stream_full = False

    async def measure(self) -> None:
        """The backlog counts what bus callers and other gateways have sent, too."""
        while True:
            with suppress(nats.errors.Error, TimeoutError):
                stream = await self._bus.jetstream.stream_info(self._bus.subjects.stream("submit"))
                self._backlog = stream.state.messages
                self._stream_full = 0 < (stream.config.max_bytes or 0) * _FULL < stream.state.bytes
            await asyncio.sleep(_MEASURE_EVERY_S)

    @contextmanager
    def admitting(self, principal: str) -> Iterator[None]:
        waiting = max(self._backlog, self._in_flight)
        if waiting >= self._settings.backlog_max or self._stream_full:
            raise Overloaded(
                f"{waiting:,} submissions wait for an executor, so this one was not taken. "
                "Send it again later, or start more executors."
            )
        self._spend(principal, time.monotonic())
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1

    def _spend(self, principal: str, now: float) -> None:
        """Each principal has a token bucket that holds one second's worth."""
        per_s = self._settings.rate_per_s
        left, then = self._buckets.get(principal, (per_s, now))
        left = min(per_s, left + (now - then) * per_s)
        if left < 1:
            raise Overloaded(
                f"More than {per_s:,} submissions a second. Slow down, or raise rate_per_s.",
                code="rate_limited",
            )
        self._buckets[principal] = left - 1, now
