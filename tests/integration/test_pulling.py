"""A consumer that answers no pull is made anew, and its messages are not lost with it."""

from contextlib import asynccontextmanager

from msgspec.structs import replace

from dure.bus import open_bus
from dure.bus.lifecycle import background
from dure.bus.pulling import Puller
from dure.bus.streams import consumer, provision
from tests.support.waiting import until

CONFIG = consumer("executors", None, ack_wait_s=3_600)


@asynccontextmanager
async def mute_consumer(settings, monkeypatch):
    """Yields the bus and the pulls that went unanswered.

    The race that leaves a consumer mute cannot be staged, so its pulls are dropped instead, until
    the server says that it has been deleted.
    """
    async with open_bus(settings) as bus:
        await provision(bus)
        stream, send, dropped, deleted = bus.subjects.stream("submit"), bus.send, [], []
        await bus.jetstream.add_consumer(stream, CONFIG)

        async def send_unless_mute(subject, *rest):
            if deleted:
                await send(subject, *rest)
            else:
                dropped.append(subject)

        async def on_deleted(advisory):
            deleted.append(advisory)

        monkeypatch.setattr(bus, "send", send_unless_mute)
        async with bus.subscribed(f"$JS.EVENT.ADVISORY.CONSUMER.DELETED.{stream}.*", on_deleted):
            yield bus, dropped


def pulling(bus, deliver):
    return background(Puller(bus, "submit", CONFIG, deliver, lambda: 10, expires_s=0.1).run())


async def test_the_messages_of_a_mute_consumer_reach_the_next(settings, monkeypatch):
    received = []
    async with mute_consumer(settings, monkeypatch) as (bus, _):
        for data in (b"taken and not acknowledged", b"waiting"):
            await bus.jetstream.publish(bus.subjects.submit(), data, timeout=60)
        other = await bus.jetstream.pull_subscribe_bind(CONFIG.name, bus.subjects.stream("submit"))
        await other.fetch(1, timeout=60)
        async with pulling(bus, received.append):
            await until(lambda: len({message.data for message in received}) == 2)


async def test_a_service_that_may_not_provision_keeps_its_consumer(settings, monkeypatch):
    settings = replace(settings, provision=False)
    async with mute_consumer(settings, monkeypatch) as (bus, dropped), pulling(bus, lambda _: None):
        await until(lambda: len(dropped) >= 6)  # A new consumer would have got the later ones.
