"""nats-py's client, made safe on uvloop and able to publish many messages in one call."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from nats.aio import client
from nats.aio.transport import TcpTransport

Outgoing = tuple[str, str, bytes]
"""Subject, reply subject or nothing, and body."""


class Client(client.Client):
    async def _connect_to_server(self, s: client.Srv) -> None:
        """asyncio drops a write to a socket that has just closed, and nats-py counts on that.
        uvloop raises `RuntimeError`, which would end the sender, or the attempt to reconnect."""
        await super()._connect_to_server(s)
        transport: Any = self._transport
        transport.write = _dropping(transport.write)
        transport.writelines = _dropping(transport.writelines)

    async def publish_all(self, messages: Sequence[Outgoing]) -> None:
        """Like `publish` for each, which takes five times as long and leaves the writing to
        another task. Each must fit `max_payload`."""
        if self.pending_data_size:
            await asyncio.sleep(0)  # What was published before goes first.
        transport = self._transport
        if self.is_connected and not self.pending_data_size and isinstance(transport, TcpTransport):
            frames = [
                b"PUB %b %b %d\r\n%b\r\n" % (subject.encode(), reply.encode(), len(data), data)
                for subject, reply, data in messages
            ]
            transport.write(b"".join(frames))  # type: ignore[no-untyped-call]
        else:
            for subject, reply, data in messages:
                await self.publish(subject, data, reply)


def _dropping(write: Callable[[Any], None]) -> Callable[[Any], None]:
    def write_if_open(payload: Any) -> None:
        try:
            write(payload)
        except RuntimeError:
            return  # The reader is about to notice, and reconnects.

    return write_if_open
