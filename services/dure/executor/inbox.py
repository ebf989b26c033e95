"""Holds each run's messages until the run is free to be decided."""

import asyncio
from collections.abc import Callable, Iterable, KeysView
from typing import Any, Final

import msgspec
from nats.aio.msg import Msg

from dure.bus.acknowledging import Acknowledger
from dure.events.errors import Problem
from dure.events.views import RunView
from dure.executor.core.inputs import Input

_OPEN_MAX: Final = 4_000


class Delivery(msgspec.Struct, gc=False):
    """A message of the bus. It is acknowledged once all that it carries has been dealt with."""

    message: Msg
    open: int = 0


class Item(msgspec.Struct, gc=False):
    run_id: str
    input: Input
    source: Delivery | None = None
    again: bool = False
    """Whoever took it before may have committed it and died before sending anything."""
    reply: asyncio.Future[RunView] | None = None
    said_at: float | None = None
    """When a message to a conversation arrived. That is its place, however late it is decided."""


class Unreadable(msgspec.Struct):
    source: Delivery
    payload: bytes
    problem: Problem
    sender: dict[str, Any]
    """What can be made out of the message, to tell its sender."""


class Inbox:
    def __init__(self, acknowledger: Acknowledger, on_arrival: Callable[[], None]) -> None:
        self.unreadable: list[Unreadable] = []
        self.on_room: Callable[[], None] = lambda: None
        self.empty = asyncio.Event()
        self.empty.set()
        self._acknowledger, self._on_arrival = acknowledger, on_arrival
        self._waiting: dict[str, list[Item]] = {}
        self._held: dict[str, list[Item]] = {}
        """For each run that is being decided or committed, what has come for it since."""
        self._open = 0

    def room(self) -> int:
        return 500 if self._open < _OPEN_MAX else 0

    def room_for_submissions(self) -> int:
        """Work that is under way comes first."""
        return 200 if self._open < _OPEN_MAX // 2 else 0

    @property
    def busy(self) -> KeysView[str]:
        return self._held.keys()

    def add(self, item: Item) -> None:
        self._enter([item])

    def deliver(self, delivery: Delivery, parts: list[Item | Unreadable]) -> None:
        delivery.open = len(parts)
        if parts:
            self._enter(parts)
        else:
            self._acknowledger.add([delivery.message.reply])

    def _enter(self, parts: list[Item | Unreadable]) -> None:
        for part in parts:
            if not isinstance(part, Item):
                self.unreadable.append(part)
            elif part.run_id in self._held:
                self._held[part.run_id].append(part)
            else:
                self._waiting.setdefault(part.run_id, []).append(part)
        self._open += len(parts)
        self.empty.clear()
        self._on_arrival()

    def take(self) -> dict[str, list[Item]]:
        """By run, in the order of arrival. Each of these runs is busy until it is released."""
        taken, self._waiting = self._waiting, {}
        for run_id in taken:
            self._held[run_id] = []
        return taken

    def release(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            if held := self._held.pop(run_id):
                self._waiting[run_id] = held
        if self._waiting:
            self._on_arrival()

    def finish(self, parts: Iterable[Item | Unreadable]) -> None:
        """A crash before this redelivers them, which re-sends what is outstanding."""
        full, replies = not self.room_for_submissions(), []
        for part in parts:
            self._open -= 1
            if source := part.source:
                source.open -= 1
                if not source.open:
                    replies.append(source.message.reply)
        self._acknowledger.add(replies)
        if full:
            self.on_room()
        if not self._open:
            self.empty.set()
