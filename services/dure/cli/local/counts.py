"""Brings what the other processes of `dure up` count into the gateway's `/metrics`.

The supervisor holds a listening socket for each, so that its port outlasts a restart.
"""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from typing import Final

import msgspec

from dure.telemetry import metrics

HOST: Final = "127.0.0.1"
_PATIENCE_S: Final = 2.0
_COUNTERS: Final = {each.name: each for each in (metrics.RUNS, metrics.STEPS, metrics.SPANS)}
_HISTOGRAMS: Final = {
    each.name: each for each in (metrics.RUN_SECONDS, metrics.QUEUED, metrics.WORKED)
}

log = logging.getLogger(__name__)


class Counts(msgspec.Struct):
    """All that one process has counted since its start, by metric and then by label."""

    process: str
    values: dict[str, dict[str, int]] = {}
    buckets: dict[str, dict[str, list[int]]] = {}
    sums: dict[str, dict[str, float]] = {}


@asynccontextmanager
async def offering(listener: socket.socket) -> AsyncIterator[None]:
    process = secrets.token_hex(8)

    def send(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        counts = Counts(
            process,
            {name: each.values for name, each in _COUNTERS.items()},
            {name: each.counts for name, each in _HISTOGRAMS.items()},
            {name: each.sums for name, each in _HISTOGRAMS.items()},
        )
        with closing(writer), suppress(OSError, RuntimeError):  # The reader may have given up.
            writer.write(msgspec.json.encode(counts))

    with closing(await asyncio.start_server(send, sock=listener)):
        yield


class Gathering:
    """Adds what is new to this process's own figures, so a restart elsewhere lowers none."""

    def __init__(self, ports: Sequence[int]) -> None:
        self._seen = dict.fromkeys(ports, Counts(""))
        self._one_at_a_time = asyncio.Lock()

    async def read(self) -> list[metrics.Gauge]:
        async with self._one_at_a_time:
            await asyncio.gather(*map(self._take, self._seen))
        return []

    async def _take(self, port: int) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_S):
                reader, writer = await asyncio.open_connection(HOST, port)
                with closing(writer):
                    now = msgspec.json.decode(await reader.read(), type=Counts)
        except (OSError, msgspec.DecodeError) as error:
            log.info("A process did not give its counts; the next scrape gets them: %r", error)
            return
        before, self._seen[port] = self._seen[port], now
        if before.process == now.process:
            _add(before, -1)
        _add(now, 1)


def _add(counts: Counts, sign: int) -> None:
    for name, values in counts.values.items():
        for labelled, count in values.items():
            _COUNTERS[name].add(labelled, sign * count)
    for name, buckets in counts.buckets.items():
        histogram = _HISTOGRAMS[name]
        for labelled, theirs in buckets.items():
            histogram.sums[labelled] += sign * counts.sums[name][labelled]
            for place, count in enumerate(theirs):
                histogram.counts[labelled][place] += sign * count
