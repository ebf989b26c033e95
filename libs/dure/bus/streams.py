"""The four streams and their consumers."""

from typing import Final

from nats.js import api
from nats.js.errors import NotFoundError

from dure.bus.messaging import Bus

INBOX_ACK_S: Final = 3.0
"""How soon the messages of a dead executor go to another."""
WORK_ACK_S: Final = 5.0
"""How soon a request goes to another worker if the one that took it says nothing."""


def _configs(bus: Bus, lasting: bool) -> list[api.StreamConfig]:
    subjects, settings = bus.subjects, bus.settings

    def stream(name: str, *carries: str, in_memory: bool = False) -> api.StreamConfig:
        return api.StreamConfig(
            name=subjects.stream(name),
            subjects=list(carries),
            retention=api.RetentionPolicy.WORK_QUEUE,
            discard=api.DiscardPolicy.NEW,
            storage=api.StorageType.MEMORY if in_memory else api.StorageType.FILE,
            max_bytes=settings.stream_max_bytes // (4 if in_memory else 1),
            num_replicas=settings.stream_replicas,
        )

    results = stream("results", subjects.results("*")).evolve(
        retention=api.RetentionPolicy.LIMITS,
        discard=api.DiscardPolicy.OLD,
        max_age=settings.results_keep_s,
    )
    work = stream("work", subjects.work("*", "*", "*"), in_memory=not lasting)
    return [
        stream("submit", subjects.submit(), subjects.submit("*")),
        stream("inbox", subjects.lane("*"), in_memory=not lasting),
        work.evolve(max_msgs_per_subject=1, discard_new_per_subject=True),
        results,
    ]


async def provision(bus: Bus, *, lasting: bool = False) -> None:
    """Creates the streams that are missing.

    SQL can restore all that is in `work` and `inbox`, so they live in memory, which is faster.
    `lasting` is for services that may not create them again after NATS restarts: it puts them
    on disk, and brings the limits of existing streams into line with the settings.
    """
    for config in _configs(bus, lasting):
        try:
            existing = await bus.jetstream.stream_info(config.name or "")
        except NotFoundError:
            await bus.jetstream.add_stream(config)
        else:
            if lasting:
                await bus.jetstream.update_stream(config.evolve(storage=existing.config.storage))


def consumer(name: str, subject: str | None, ack_wait_s: float) -> api.ConsumerConfig:
    """Replicas share it by its name."""
    return api.ConsumerConfig(
        name=name,
        durable_name=name,
        filter_subject=subject,
        ack_policy=api.AckPolicy.EXPLICIT,
        ack_wait=ack_wait_s,
        max_ack_pending=100_000,
    )
