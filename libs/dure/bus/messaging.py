"""Typed publish, listen, call and serve."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any, Final, TypeVar

import msgspec
import nats.errors
from nats.aio.msg import Msg

from dure.bus import parts
from dure.bus.client import Client, Outgoing
from dure.bus.lifecycle import end_tasks
from dure.events.base import decode, encode
from dure.events.errors import DureError, Invalid, Problem, TooLarge, Unavailable
from dure.events.subjects import Subjects, speaker
from dure.settings import Settings
from dure.telemetry import spans

T = TypeVar("T")
log = logging.getLogger(__name__)

ERROR_HEADER: Final = "Nats-Service-Error-Code"
"""Marks a reply whose body is a `Problem`."""
_HEADROOM_BYTES: Final = 4_096
_NOBODY: Final = "503"


class Bus:
    def __init__(self, connection: Client, settings: Settings) -> None:
        self.nats = connection
        self.jetstream = connection.jetstream()
        self.settings = settings
        self.subjects = Subjects(settings.namespace)
        self.connected_at = time.time()
        self.on_reconnect: set[Callable[[], None]] = set()
        self._calls: dict[str, asyncio.Future[tuple[bytes, dict[str, str]]]] = {}
        self._replies = parts.Joiner()
        self._numbers = count()
        self._inbox = ""

    async def start(self) -> None:
        self._inbox = self.nats.new_inbox()
        self.connected_at = time.time()
        await self.nats.subscribe(f"{self._inbox}.*", cb=self._on_reply)

    def reconnected(self) -> None:
        self.connected_at = time.time()
        for callback in list(self.on_reconnect):
            callback()

    async def ping(self) -> None:
        if not self.nats.is_connected:
            raise Unavailable("NATS is not connected.")
        await self.nats.flush()

    @property
    def message_bytes(self) -> int:
        """The largest body. The server's limit counts headers too."""
        return self.nats.max_payload - _HEADROOM_BYTES

    async def send(
        self, subject: str, data: bytes, reply: str = "", headers: dict[str, str] | None = None
    ) -> None:
        """Unconfirmed, and dropped during a long outage: whoever needs it kept sends it again."""
        await _unconfirmed(self.nats.publish(subject, data, reply, headers))

    async def send_all(self, messages: Sequence[Outgoing]) -> None:
        """Like `send` for each. A body that is too large goes in parts, as with `publish`."""
        start, limit = 0, self.message_bytes
        for end in [n for n, one in enumerate(messages) if len(one[2]) > limit] + [len(messages)]:
            if start < end:
                await _unconfirmed(self.nats.publish_all(messages[start:end]))
            for subject, _, data in messages[end : end + 1]:
                for part, headers in parts.split(data, limit):
                    await self.send(subject, part, headers=headers)
            start = end + 1

    async def publish(self, subject: str, message: object) -> None:
        """To whoever listens now. Any size."""
        await self.send_all([(subject, "", encode(message))])

    @asynccontextmanager
    async def subscribed(
        self, subject: str, callback: Callable[[Msg], Awaitable[None]], queue: str = ""
    ) -> AsyncIterator[None]:
        subscription = await self.nats.subscribe(subject, queue=queue, cb=callback)
        try:
            yield
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

    @asynccontextmanager
    async def listen(
        self, subject: str, kind: Any, callback: Callable[[str, Any], None]
    ) -> AsyncIterator[None]:
        """Messages of a kind that this version does not know are passed over."""
        joiner = parts.Joiner()

        async def on_message(message: Msg) -> None:
            if (data := joiner.add(message)) is None:
                return
            try:
                value: Any = decode(data, kind)
            except ValueError as error:
                log.warning("Passed over a message on %s: %s", message.subject, error)
            else:
                callback(message.subject, value)

        async with self.subscribed(subject, on_message):
            yield

    async def call(
        self,
        subject: str,
        message: object,
        kind: type[T] | Any,
        timeout_s: float = 10.0,
        *,
        again_s: float | None = None,
    ) -> T:
        """Waits for a service that is not up yet, and raises the error that it answers with.

        With `again_s`, a call that is safe to repeat is sent that often until it is served, as
        it may have gone to a replica that is frozen.
        """
        data = encode(message)
        if len(data) > self.message_bytes:
            raise TooLarge(
                f"The message has {len(data):,} bytes; the bus takes {self.message_bytes:,}."
            )
        traceparent = spans.current_traceparent()
        trace = {"traceparent": traceparent} if traceparent else None
        try:
            async with asyncio.timeout(timeout_s):
                body, headers = await self.exchange(subject, data, trace, again_s)
                while headers.get("Status") == _NOBODY:
                    await asyncio.sleep(0.05)
                    body, headers = await self.exchange(subject, data, trace, again_s)
        except TimeoutError:
            raise Unavailable(
                f"No service answered on {subject} within {timeout_s:g} s. Run `dure doctor`."
            ) from None
        if ERROR_HEADER in headers:
            raise DureError.from_problem(decode(body, Problem))
        return decode(body, kind)

    async def exchange(
        self,
        subject: str,
        data: bytes,
        headers: dict[str, str] | None = None,
        again_s: float | None = None,
    ) -> tuple[bytes, dict[str, str]]:
        """A request and the body and headers of its first reply. The caller sets the deadline."""
        inbox = f"{self._inbox}.{next(self._numbers)}"
        self._calls[inbox] = asyncio.get_running_loop().create_future()
        try:
            while not self._calls[inbox].done():
                await self.send(subject, data, inbox, headers)
                await asyncio.wait([self._calls[inbox]], timeout=again_s)
            return self._calls[inbox].result()
        finally:
            del self._calls[inbox]

    async def _on_reply(self, message: Msg) -> None:
        reply = self._calls.get(message.subject)
        if reply and not reply.done() and (data := self._replies.add(message)) is not None:
            reply.set_result((data, message.headers or {}))

    @asynccontextmanager
    async def serve(
        self, subject: str, kind: Any, handler: Callable[[str, Any], Awaitable[object]]
    ) -> AsyncIterator[None]:
        """Replicas share the calls. The handler gets the speaker and the message."""
        running: set[asyncio.Task[None]] = set()

        async def on_call(message: Msg) -> None:
            task = asyncio.create_task(self._answer(message, kind, handler))
            running.add(task)
            task.add_done_callback(running.discard)

        try:
            async with self.subscribed(subject, on_call, queue="dure"):
                with suppress(nats.errors.Error):
                    await self.nats.flush()  # Whoever is told that it is ready must find it.
                yield
            if running:
                await asyncio.wait(running, timeout=5)
        finally:
            await end_tasks(*running)

    async def _answer(
        self, call: Msg, kind: Any, handler: Callable[[str, Any], Awaitable[object]]
    ) -> None:
        try:
            with spans.served(call.subject, (call.headers or {}).get("traceparent")):
                reply = await handler(speaker(call.subject), _read(call.data, kind))
        except DureError as error:
            reply = error.problem
        except Exception:
            log.exception("A call on %s failed", call.subject)
            reply = Unavailable("The service failed on this call. Its log says why.").problem
        # Any other reply subject would let a caller publish with this service's rights.
        if not call.reply.startswith("_INBOX."):
            return
        if isinstance(reply, Problem):
            await self.send(call.reply, encode(reply), headers={ERROR_HEADER: str(reply.status)})
        else:
            await self.publish(call.reply, reply)


async def _unconfirmed(sending: Awaitable[None]) -> None:
    try:
        await sending
    except nats.errors.OutboundBufferLimitError:
        log.debug("Dropped a message while disconnected")
    except nats.errors.ConnectionClosedError:
        raise Unavailable("The connection to NATS is closed.") from None


def _read(data: bytes, kind: Any) -> Any:
    try:
        return decode(data, kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Invalid(f"The message cannot be read: {error}") from None
