from types import SimpleNamespace

from dure.events.base import encode
from dure.executor import intake
from dure.executor.core.inputs import Tick
from dure.executor.inbox import Inbox


def opened():
    """An inbox, and the list of what it has acknowledged."""
    acknowledged = []
    return Inbox(SimpleNamespace(add=acknowledged.extend), lambda: None), acknowledged


def arrive(inbox, number, data, subject="dure.inbox.0.ticks"):
    reply = f"$JS.ACK.inbox.lane-0.1.{number}.{number}.0.0"
    intake.from_lane(inbox, SimpleNamespace(subject=subject, reply=reply, data=data))
    return reply


def deal_with(inbox, taken):
    inbox.release(taken)
    inbox.finish(item for items in taken.values() for item in items)


def test_a_message_is_acknowledged_only_when_all_its_runs_are_dealt_with():
    inbox, acknowledged = opened()
    first = arrive(inbox, 1, encode([Tick("a", 1)]))
    busy = inbox.take()
    second = arrive(inbox, 2, encode([Tick("a", 2), Tick("b", 2)]))
    free = inbox.take()
    assert list(free) == ["b"]
    deal_with(inbox, free)
    assert acknowledged == []

    deal_with(inbox, busy)
    assert acknowledged == [first]
    third = arrive(inbox, 3, encode([Tick("a", 3)]))
    held = inbox.take()
    assert [item.input.at for item in held["a"]] == [2, 3]
    assert not inbox.empty.is_set()
    deal_with(inbox, held)
    assert acknowledged == [first, second, third]
    assert inbox.empty.is_set()


def test_an_empty_message_is_acknowledged_at_once_and_an_unreadable_one_once_set_aside():
    inbox, acknowledged = opened()
    empty = arrive(inbox, 1, b"[]")
    garbled = arrive(inbox, 2, b"{", "dure.inbox.0.receipts.echo")
    assert acknowledged == [empty]
    inbox.finish(inbox.unreadable)
    assert acknowledged == [empty, garbled]


def test_submissions_are_turned_away_before_receipts_are():
    inbox, _ = opened()
    pokes = []
    inbox.on_room = lambda: pokes.append(inbox.room_for_submissions())
    while inbox.room_for_submissions():
        arrive(inbox, 1, encode([Tick("a", 1)] * 100))
    assert inbox.room()
    taken = inbox.take()
    assert not inbox.room_for_submissions()
    deal_with(inbox, taken)
    assert len(pokes) == 1 and pokes[0] > 0
