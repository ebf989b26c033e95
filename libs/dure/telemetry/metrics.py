"""Prometheus metrics. Counting is an addition to a list; the client library runs at a scrape."""

import asyncio
import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final, NamedTuple

CONTENT_TYPE: Final = "text/plain; version=0.0.4; charset=utf-8"
BUCKETS_S: Final = (0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3_600.0, 86_400.0)
READ_TIMEOUT_S: Final = 5.0

log = logging.getLogger(__name__)


class Counter:
    def __init__(self, name: str, meaning: str, label: str) -> None:
        self.name, self.meaning, self.label = name, meaning, label
        self.values: dict[str, int] = defaultdict(int)

    def add(self, labelled: str, count: int = 1) -> None:
        self.values[labelled] += count


class Histogram:
    def __init__(self, name: str, meaning: str, label: str) -> None:
        self.name, self.meaning, self.label = name, meaning, label
        self.counts: dict[str, list[int]] = defaultdict(lambda: [0] * (len(BUCKETS_S) + 1))
        self.sums: dict[str, float] = defaultdict(float)

    def observe(self, labelled: str, seconds: float) -> None:
        self.counts[labelled][bisect_left(BUCKETS_S, seconds)] += 1
        self.sums[labelled] += seconds


class Gauge(NamedTuple):
    """A reading taken at a scrape."""

    name: str
    meaning: str
    labels: tuple[str, ...]
    values: dict[tuple[str, ...], float]


RUNS: Final = Counter("dure_runs", "Runs accepted, and ended by status.", "event")
STEPS: Final = Counter("dure_steps", "Changes of a step's status.", "event")
SPANS: Final = Counter("dure_spans", "Spans exported and dropped.", "outcome")
HTTP: Final = Counter("dure_http_responses", "The gateway's responses.", "status")
RUN_SECONDS: Final = Histogram("dure_run_seconds", "From acceptance to the end.", "status")
QUEUED: Final = Histogram("dure_attempt_queued_seconds", "From request to start.", "agent")
WORKED: Final = Histogram("dure_attempt_seconds", "Time in the agent's handler.", "agent")

Reader = Callable[[], Awaitable[Sequence[Gauge]]]
_readers: list[tuple[str, Reader]] = []


@contextmanager
def reading(name: str, reader: Reader) -> Iterator[None]:
    """Adds gauges to each scrape. Of several readers with one name, one is asked."""
    _readers.append((name, reader))
    try:
        yield
    finally:
        _readers.remove((name, reader))


async def render() -> bytes:
    """The body of `/metrics`. A reading that fails is left out, so that the rest is served."""
    from dure.telemetry.exposition import expose

    gauges: list[Gauge] = []
    for name, reader in dict(_readers).items():
        try:
            gauges += await asyncio.wait_for(reader(), READ_TIMEOUT_S)
        except Exception as error:
            log.warning("Could not read the %s metrics: %r", name, error)
    return expose((RUNS, STEPS, SPANS, HTTP), (RUN_SECONDS, QUEUED, WORKED), gauges)
