"""Reads the bus's messages into the inbox."""

import time
from typing import Any, Final

import msgspec
from nats.aio.msg import Msg

from dure.bus.pulling import redelivered
from dure.events.base import decode
from dure.events.commands import ExactSubmission, Submission, run_id_for
from dure.events.errors import DureError, Invalid, TooLarge
from dure.events.limits import SUBMISSION_BYTES
from dure.events.strict import convert, refuse_misspelt
from dure.events.subjects import OPERATOR, SAFE_TOKEN, speaker
from dure.events.work import Receipt
from dure.executor.core.inputs import Received, Signal, Submitted
from dure.executor.inbox import Delivery, Inbox, Item, Unreadable
from dure.telemetry.ids import new_trace

_UNREADABLE: Final = (ValueError, RecursionError)
_RECEIPTS: Final = list[Receipt]
_SIGNALS: Final = list[Signal]


def from_lane(inbox: Inbox, message: Msg) -> None:
    source, again, sender = Delivery(message), redelivered(message), speaker(message.subject)
    parts: list[Item | Unreadable]
    try:
        if message.subject.count(".") == 3:
            signals: list[Signal] = decode(message.data, _SIGNALS)
            parts = [Item(one.run, one, source, again) for one in signals]
        else:
            receipts: list[Receipt] = decode(message.data, _RECEIPTS)
            parts = [Item(one.run, Received(sender, one), source, again) for one in receipts]
    except _UNREADABLE:
        parts = [_salvaged(source, sender, data) for data in _elements(message.data)]
    inbox.deliver(source, parts)


def _elements(data: bytes) -> list[bytes]:
    """One bad receipt does not take those beside it along."""
    try:
        return [bytes(one) for one in msgspec.json.decode(data, type=list[msgspec.Raw])]
    except _UNREADABLE:
        return [data]


def _salvaged(source: Delivery, sender: str, data: bytes) -> Item | Unreadable:
    try:
        receipt: Receipt = decode(data, Receipt)
    except _UNREADABLE as error:
        problem = Invalid(f"The receipt cannot be read: {error}").problem
        return Unreadable(source, data, problem, _loosely(data))
    return Item(receipt.run, Received(sender, receipt), source, True)


def from_submitter(inbox: Inbox, message: Msg, lane: int) -> None:
    source, principal, data = Delivery(message), submitter(message.subject), message.data
    try:
        submission = _submission(data, principal)
    except DureError as error:
        inbox.deliver(source, [Unreadable(source, data, error.problem, _loosely(data))])
        return
    # Without an id, the message's place in its stream makes a redelivery the same run.
    run_id = run_id_for(principal, submission.id or _place(message))
    trace = new_trace(message.headers.get("traceparent") if message.headers else None)
    submitted = Submitted(principal, submission, lane, *trace)
    said_at = time.time() if submission.conversation_id else None
    inbox.deliver(source, [Item(run_id, submitted, source, redelivered(message), said_at=said_at)])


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
