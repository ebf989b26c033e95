from datetime import UTC, datetime

import pytest

from dure.events.errors import Invalid
from dure.events.reports import RunFilter
from dure.store import listing
from dure.store.db import open_store
from tests.support.history import START, run_row, step_row, store_rows

RUNS = [
    run_row(0, request="Send the 100% Report to Kim"),
    run_row(1, request="회의록을 정리하고 보내줘", status="failed"),
    run_row(2, principal="bob", status="blocked", request="report on sales"),
    run_row(3, user="kim", conversation_id="talk"),
    *(run_row(number, created_at=START + 4) for number in range(4, 9)),
    run_row(9, status="canceled"),
]
STEPS = [
    *(step_row(run, name, "writer") for run in RUNS[1:8] for name in "ab"),
    step_row(RUNS[9], "a", "payer", "blocked", waits="operator"),
]


@pytest.fixture
async def store(database):
    async with open_store(database) as opened:
        await store_rows(opened, RUNS, STEPS)
        yield opened


async def numbers(store, **wanted):
    """Of the runs on all pages, read two at a time."""
    ids, found, cursor = [run["id"] for run in RUNS], [], None
    while True:
        page = await listing.list_runs(store, RunFilter(limit=2, cursor=cursor, **wanted))
        found += [ids.index(run.id) for run in page.runs]
        if not (cursor := page.next):
            return found


async def test_pages_give_each_matching_run_once_newest_first(store):
    everything = await numbers(store)
    assert (everything[0], sorted(everything[1:6]), everything[6:]) == (
        9,
        [4, 5, 6, 7, 8],
        [3, 2, 1, 0],
    )
    assert await numbers(store, agent="writer") == [n for n in everything if 1 <= n <= 7]
    for wanted, expected in [
        ({"status": "failed"}, [1]),
        ({"principal": "bob"}, [2]),
        ({"agent": "writer", "status": "blocked"}, [2]),
        ({"user": "kim", "conversation_id": "talk"}, [3]),
        ({"since": START + 1, "until": datetime.fromtimestamp(START + 3, UTC)}, [2, 1]),
        ({"text": "REPORT"}, [2, 0]),
        ({"text": "kim report"}, [0]),
        ({"text": "100%"}, [0]),
        ({"text": "정리"}, [1]),
        ({"text": "report", "principal": "bob"}, [2]),
        ({"text": RUNS[3]["id"][:8]}, [3]),
        ({"text": RUNS[3]["id"], "principal": "bob"}, []),
        ({"text": "'; DROP TABLE runs; --"}, []),
    ]:
        assert await numbers(store, **wanted) == expected, wanted
    with pytest.raises(Invalid, match="cursor"):
        await listing.list_runs(store, RunFilter(cursor="nan_x"))


async def test_an_ended_run_with_an_unknown_outcome_still_waits_for_a_person(store):
    page = await listing.waiting_runs(store, None, 10, None)
    assert [run.id for run in page.runs] == [RUNS[9]["id"], RUNS[2]["id"]]
    assert len((await listing.waiting_runs(store, "bob", 10, None)).runs) == 1
