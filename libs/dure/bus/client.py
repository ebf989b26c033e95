"""nats-py's client, made safe on uvloop and able to publish many messages in one call."""

from collections.abc import Callable, Sequence
from typing import Any

from nats.aio import client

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
        """Like `publish` for each, which takes five times as long. Each must fit `max_payload`."""
        subject, reply, data = messages[0]
        await self.publish(subject, data, reply)  # It raises if none can be sent.
        if frames := [
            b"PUB %b %b %d\r\n%b\r\n" % (subject.encode(), reply.encode(), len(data), data)
            for subject, reply, data in messages[1:]
        ]:
            await self._send_command(b"".join(frames))
            await self._flush_pending()


def _dropping(write: Callable[[Any], None]) -> Callable[[Any], None]:
    def write_if_open(payload: Any) -> None:
        try:
            write(payload)
        except RuntimeError:
            return  # The reader is about to notice, and reconnects.

    return write_if_open
