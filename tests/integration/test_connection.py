"""The connection to NATS, on the event loop that the services use."""

import asyncio

import uvloop

from dure.bus import open_bus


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
