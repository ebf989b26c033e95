"""Opens the connection to NATS and keeps it open."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any
from urllib.parse import urlsplit

import nats.errors

from dure.bus.client import Client
from dure.bus.lifecycle import end_tasks
from dure.bus.messaging import Bus
from dure.events.errors import Unavailable
from dure.events.subjects import Subjects
from dure.settings import ConfigError, Settings
from dure.telemetry import health

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_bus(settings: Settings, *, service: bool = True) -> AsyncIterator[Bus]:
    """A service waits for NATS to come up, and ends if the server shuts it out for good.
    A caller is told at once when NATS cannot be reached."""
    bus = Bus(Client(), settings)
    watch = _Watch(bus, asyncio.current_task() if service else None)
    try:
        await _connect(bus, watch)
        await bus.start()
        watch.open = True
        with health.depending_on("bus", bus.ping) if service else nullcontext():
            yield bus
    except asyncio.CancelledError:
        if not watch.shut_out:
            raise
        raise Unavailable(f"NATS closed the connection: {bus.nats.last_error}") from None
    finally:
        watch.open = False
        with suppress(nats.errors.Error, OSError):
            await bus.nats.close()


class _Watch:
    def __init__(self, bus: Bus, owner: asyncio.Task[Any] | None) -> None:
        self._bus, self._owner = bus, owner
        self._last = ""
        self.refusal: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self.open = self.shut_out = False
        self._failures = 0

    async def on_error(self, error: Exception) -> None:
        self._failures += 1
        hopeless = isinstance(error, ssl.SSLError) or "authorization" in str(error).lower()
        tried_all = self._failures > self._bus.settings.nats_url.count(",")
        if not self.open and (hopeless or (self._owner is None and tried_all)):
            if not self.refusal.done():
                self.refusal.set_result(error)
        elif repr(error) != self._last:
            self._last = repr(error)
            log.warning("NATS at %s: %s", _hosts(self._bus.settings), str(error) or repr(error))

    async def on_reconnect(self) -> None:
        self._last = ""
        self._bus.reconnected()

    async def on_close(self) -> None:
        if self.open and self._owner:
            self.shut_out = True
            self._owner.cancel()


async def _connect(bus: Bus, watch: _Watch) -> None:
    settings = bus.settings
    connecting = asyncio.create_task(
        bus.nats.connect(
            [url.strip() for url in settings.nats_url.split(",")],
            error_cb=watch.on_error,
            reconnected_cb=watch.on_reconnect,
            closed_cb=watch.on_close,
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.1,  # type: ignore[arg-type]
            ping_interval=5,
            max_outstanding_pings=4,
            pending_size=16 * 1024**2,
            inbox_prefix=Subjects(settings.namespace).inbox_prefix(settings.principal),
            user_credentials=settings.nats_creds,
            tls=_tls(settings),
            skip_subject_validation=True,
        )
    )
    try:
        await asyncio.wait([connecting, watch.refusal], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
    finally:
        await end_tasks(connecting)
    if error := (watch.refusal.result() if watch.refusal.done() else connecting.exception()):
        raise Unavailable(
            f"Cannot connect to NATS at {_hosts(settings)}: {str(error) or repr(error)}. "
            "Start Dure with `dure up`, or check DURE_NATS_URL and its credentials."
        )


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not (settings.nats_ca or settings.nats_cert):
        return None
    try:
        context = ssl.create_default_context(cafile=settings.nats_ca)
        if settings.nats_cert:
            context.load_cert_chain(settings.nats_cert, settings.nats_key)
    except OSError as error:
        raise ConfigError(f"Cannot load nats_ca, nats_cert or nats_key: {error}") from None
    return context


def _hosts(settings: Settings) -> str:
    """The servers, without the credentials that their URLs may hold."""
    urls = settings.nats_url.split(",")
    return ", ".join((urlsplit(url.strip()).netloc or url).rpartition("@")[2] for url in urls)
