"""nats-py's client, made safe on uvloop.

asyncio drops a write to a socket that has just closed, and nats-py counts on that. uvloop raises
`RuntimeError`, which would end the sender, or the client's own attempt to reconnect.
"""

from collections.abc import Callable
from typing import Any

from nats.aio import client


class Client(client.Client):
    async def _connect_to_server(self, s: client.Srv) -> None:
        await super()._connect_to_server(s)
        transport: Any = self._transport
        transport.write = _dropping(transport.write)
        transport.writelines = _dropping(transport.writelines)


def _dropping(write: Callable[[Any], None]) -> Callable[[Any], None]:
    def write_if_open(payload: Any) -> None:
        try:
            write(payload)
        except RuntimeError:
            return  # The reader is about to notice, and reconnects.

    return write_if_open
