"""The connection to NATS, on the event loop that the services use."""

import asyncio

import uvloop

from dure.bus import open_bus
from dure.events.base import encode


def test_a_send_as_the_socket_closes_is_dropped_and_the_bus_reconnects(settings):
    async def scenario():
        async with open_bus(settings) as bus:
            reconnected = asyncio.Event()
            bus.on_reconnect.add(reconnected.set)
            await bus.ping()
            # As a reset by the server does, before the client's reader has heard of it.
            bus.nats._transport._io_writer.transport.abort()
            while not reconnected.is_set():
                await bus.send("anything", b"")
                await bus.publish("anything", None)
                await asyncio.sleep(0)
            return await bus.jetstream.account_info()

    assert uvloop.run(scenario()).limits


async def test_messages_arrive_in_the_order_sent_whichever_way_they_are_sent(settings):
    heard = asyncio.Queue()
    subject = f"{settings.namespace}.anything"
    async with (
        open_bus(settings) as bus,
        bus.listen(subject, str, lambda _, it: heard.put_nowait(it)),
    ):
        texts = ["alone", "서울", "x" * 2 * bus.message_bytes, "", "last"]
        await bus.send(subject, encode(texts[0]))
        await bus.send_all([(subject, "", encode(text)) for text in texts[1:]])
        assert [await heard.get() for _ in texts] == texts
