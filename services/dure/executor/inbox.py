"""Reads the bus's messages into inputs, and holds them until the next batch."""

import asyncio
from typing import Any, Final

import msgspec
from nats.aio.msg import Msg

from dure.bus.pulling import redelivered
from dure.events.base import decode
from dure.events.commands import ExactSubmission, Submission, run_id_for
from dure.events.errors import DureError, Invalid, Problem, TooLarge
from dure.events.limits import SUBMISSION_BYTES
from dure.events.strict import convert, refuse_misspelt
from dure.events.subjects import OPERATOR, SAFE_TOKEN, speaker
from dure.events.views import RunView
from dure.events.work import Receipt
from dure.executor.core.inputs import Input, Received, Signal, Submitted
from dure.telemetry.ids import new_trace

_WAITING_MAX: Final = 2_000
_UNREADABLE: Final = (ValueError, RecursionError)
_RECEIPTS: Final = list[Receipt]
_SIGNALS: Final = list[Signal]


class Item(msgspec.Struct, gc=False):
    run_id: str
    input: Input
    source: Msg | None = None
    again: bool = False
    """Whoever took it before may have committed it and died before sending anything."""
    reply: asyncio.Future[RunView] | None = None


class Unreadable(msgspec.Struct):
    subject: str
    payload: bytes
    problem: Problem
    sender: dict[str, Any]
    """What can be made out of the message, to tell its sender."""


class Batch(msgspec.Struct):
    items: list[Item] = []
    unreadable: list[Unreadable] = []
    acks: list[str] = []


class Inbox:
    def __init__(self) -> None:
        self._batch = Batch()
        self.waiting = asyncio.Event()

    def room(self) -> int:
        return 500 if len(self._batch.items) < _WAITING_MAX else 0

    def room_for_submissions(self) -> int:
        """Work that is under way comes first."""
        return 200 if len(self._batch.items) < _WAITING_MAX // 2 else 0

    def take(self) -> Batch:
        self.waiting.clear()
        batch, self._batch = self._batch, Batch()
        return batch

    def add(self, item: Item) -> None:
        self._batch.items.append(item)
        self.waiting.set()

    def on_lane(self, message: Msg) -> None:
        batch, again = self._arrived(message), redelivered(message)
        sender = speaker(message.subject)
        try:
            if message.subject.count(".") == 3:
                signals: list[Signal] = decode(message.data, _SIGNALS)
                batch.items += [Item(one.run, one, None, again) for one in signals]
            else:
                receipts: list[Receipt] = decode(message.data, _RECEIPTS)
                batch.items += [
                    Item(one.run, Received(sender, one), message, again) for one in receipts
                ]
        except _UNREADABLE:
            self._salvage(message, sender)

    def _salvage(self, message: Msg, sender: str) -> None:
        """One bad receipt does not take those beside it along."""
        try:
            parts = [
                bytes(part) for part in msgspec.json.decode(message.data, type=list[msgspec.Raw])
            ]
        except _UNREADABLE:
            parts = [message.data]
        for part in parts:
            try:
                receipt: Receipt = decode(part, Receipt)
            except _UNREADABLE as error:
                problem = Invalid(f"The receipt cannot be read: {error}").problem
                self._batch.unreadable.append(
                    Unreadable(message.subject, part, problem, _loosely(part))
                )
            else:
                self.add(Item(receipt.run, Received(sender, receipt), message, True))

    def on_submission(self, message: Msg, lane: int) -> None:
        batch, principal = self._arrived(message), submitter(message.subject)
        try:
            submission = _submission(message.data, principal)
        except DureError as error:
            batch.unreadable.append(
                Unreadable(message.subject, message.data, error.problem, _loosely(message.data))
            )
            return
        # Without an id, the message's place in its stream makes a redelivery the same run.
        run_id = run_id_for(principal, submission.id or _place(message))
        trace = new_trace(message.headers.get("traceparent") if message.headers else None)
        batch.items.append(
            Item(
                run_id,
                Submitted(principal, submission, lane, *trace),
                message,
                redelivered(message),
            )
        )

    def _arrived(self, message: Msg) -> Batch:
        self._batch.acks.append(message.reply)
        self.waiting.set()
        return self._batch


def submitter(subject: str) -> str:
    return OPERATOR if subject.count(".") == 1 else speaker(subject)


def _place(message: Msg) -> str:
    return f"\x00{message.metadata.sequence.stream}/{message.metadata.timestamp}"


def _submission(data: bytes, principal: str) -> Submission:
    if not SAFE_TOKEN.fullmatch(principal):
        raise Invalid("A principal has at most 64 letters, digits, '-' and '_'.")
    if len(data) > SUBMISSION_BYTES:
        raise TooLarge(
            f"The submission has {len(data):,} bytes; the limit is {SUBMISSION_BYTES:,}."
        )
    try:
        try:
            return decode(data, ExactSubmission)
        except msgspec.DecodeError:
            refuse_misspelt(_loosely(data), Submission)
            return decode(data, Submission)
    except msgspec.ValidationError as error:
        known = {k: v for k, v in _loosely(data).items() if k in Submission.__struct_fields__}
        convert(known, Submission)  # Its error names the step and the nearest key.
        raise Invalid(f"The submission is invalid: {error}") from None
    except _UNREADABLE as error:
        raise Invalid(f"The submission is not JSON in UTF-8: {error}", code="unreadable") from None


def _loosely(data: bytes) -> dict[str, Any]:
    try:
        return decode(data, dict[str, Any])
    except _UNREADABLE:
        return {}
