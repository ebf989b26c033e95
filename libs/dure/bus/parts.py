"""Carries a message that is larger than the bus allows as numbered parts."""

import secrets
from collections.abc import Iterator
from typing import Final

from nats.aio.msg import Msg

HEADER: Final = "Dure-Part"
"""`id index count`. A reader joins the bodies in order."""
_UNFINISHED_MAX: Final = 64


def split(data: bytes, size: int) -> Iterator[tuple[bytes, dict[str, str]]]:
    whole, count = secrets.token_hex(8), -(-len(data) // size)
    for index in range(count):
        yield data[index * size : (index + 1) * size], {HEADER: f"{whole} {index} {count}"}


class Joiner:
    def __init__(self) -> None:
        self._unfinished: dict[str, list[bytes]] = {}

    def add(self, message: Msg) -> bytes | None:
        """The whole body, once this message completes it. One that lost a part never does."""
        if not message.headers or HEADER not in message.headers:
            return message.data
        whole, _, count = message.headers[HEADER].split()
        parts = self._unfinished.setdefault(whole, [])
        parts.append(message.data)
        if len(parts) == int(count):
            return b"".join(self._unfinished.pop(whole))
        if len(self._unfinished) > _UNFINISHED_MAX:
            del self._unfinished[next(iter(self._unfinished))]
        return None
