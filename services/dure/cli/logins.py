"""What each role may publish and subscribe to on NATS.

A wildcard stands for a whole token, so a consumer can only be granted by its full name.
"""

from collections.abc import Iterable, Mapping
from typing import Final

import msgspec

from dure.events.base import encode
from dure.events.cards import Profile
from dure.events.subjects import Subjects, agent_token
from dure.events.work import ANY_QUEUE

STREAMS: Final = ("submit", "inbox", "work", "results", "deployment")


class Rights(msgspec.Struct, frozen=True):
    publish: list[str]
    subscribe: list[str]


def admin(subjects: Subjects) -> Rights:
    """A service that may also create, change and delete the namespace's streams."""
    rights = service(subjects)
    changes = [f"$JS.API.STREAM.*.{subjects.stream(name)}" for name in STREAMS]
    return Rights(rights.publish + changes, rights.subscribe)


def service(subjects: Subjects) -> Rights:
    own = [f"{subjects.namespace}.>", subjects.inbox_prefix(">")]
    publish = [*own, "$JS.API.INFO"]
    for stream in map(subjects.stream, STREAMS):
        publish += [
            f"$JS.API.STREAM.INFO.{stream}",
            f"$JS.API.STREAM.PURGE.{stream}",
            f"$JS.API.STREAM.MSG.*.{stream}",
            f"$JS.API.CONSUMER.*.{stream}",
            f"$JS.API.CONSUMER.*.{stream}.>",
            *_taking(stream, "*"),
        ]
    return Rights(publish, own)


def operator(subjects: Subjects) -> Rights:
    """A caller that may speak for any principal."""
    rights = caller(subjects, "*")
    return Rights([subjects.submit(), *rights.publish], rights.subscribe)


def caller(subjects: Subjects, principal: str) -> Rights:
    """It has one durable consumer of its results, named as it is."""
    asks = (
        subjects.submit, subjects.commands, subjects.hub, subjects.plan, subjects.learning,
        subjects.files,
    )  # fmt: skip
    results = subjects.stream("results")
    publish = [
        *(subject(principal) for subject in asks),
        "$JS.API.INFO",  # The official clients ask for it before they make a consumer.
        f"$JS.API.CONSUMER.CREATE.{results}.{principal}.{subjects.results(principal)}",
        f"$JS.API.CONSUMER.INFO.{results}.{principal}",
        f"$JS.API.CONSUMER.DELETE.{results}.{principal}",
        *_taking(results, principal),
    ]
    subscribe = [
        subjects.events(principal, "*"),
        subjects.updates(principal, "*"),
        subjects.results(principal),
        f"{subjects.inbox_prefix(principal)}.>",
    ]
    return Rights(publish, subscribe)


def worker(subjects: Subjects, login: str, agents: Iterable[tuple[str, Profile]]) -> Rights:
    publish = [subjects.hub(login)]
    subscribe = [subjects.catalog(), f"{subjects.inbox_prefix(login)}.>"]
    work = subjects.stream("work")
    for name, profile in agents:
        token = agent_token(name)
        publish += [subjects.receipts("*", token), subjects.announce(token)]
        publish.append(subjects.agent_files(token))
        subscribe.append(subjects.verdicts(token, "*"))
        for queue in (ANY_QUEUE, profile.queue):
            # The server holds the consumer to the filter that ends this subject.
            only = subjects.work(token, queue, "*")
            publish.append(f"$JS.API.CONSUMER.CREATE.{work}.{token}_{queue}.{only}")
            publish += _taking(work, f"{token}_{queue}")
    return Rights(list(dict.fromkeys(publish)), list(dict.fromkeys(subscribe)))


def _taking(stream: str, consumer: str) -> list[str]:
    """Newer servers put a domain and an account before the stream in an acknowledgement."""
    return [
        f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}",
        f"$JS.ACK.{stream}.{consumer}.*.*.*.*.*",
        f"$JS.ACK.*.*.{stream}.{consumer}.>",
    ]


def password_variable(login: str) -> str:
    return f"NATS_PASSWORD_{login.upper().replace('-', '_')}"


def server_config(logins: Mapping[str, Rights]) -> str:
    """The `authorization` block of nats-server's configuration. It holds no secret."""

    def listed(subjects: list[str]) -> str:
        return (
            "[\n" + "".join(f"        {encode(each).decode()}\n" for each in subjects) + "      ]"
        )

    users = "".join(
        f'  {{\n    user: "{login}"\n    password: ${password_variable(login)}\n'
        f"    permissions: {{\n      publish: {listed(rights.publish)}\n"
        f"      subscribe: {listed(rights.subscribe)}\n    }}\n  }}\n"
        for login, rights in logins.items()
    )
    return f"authorization: {{ users: [\n{users}] }}"
