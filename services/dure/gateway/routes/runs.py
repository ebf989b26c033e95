"""Submitting, reading and steering runs."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, Final

from msgspec import Meta
from msgspec.structs import replace
from starlette.responses import Response

from dure.events import commands
from dure.events.base import Document
from dure.events.commands import Name, Submission
from dure.events.errors import Invalid
from dure.events.facts import Event
from dure.events.reports import Inbox, PageSize, RunFilter, RunPage, Timeline
from dure.events.views import RunView
from dure.gateway.endpoints import Call, Routes
from dure.gateway.inputs import Seq, read_header
from dure.gateway.openapi import header
from dure.gateway.overviews import read_inbox
from dure.gateway.responses import EventStream, frame
from dure.gateway.timeline import timeline_of

routes = Routes("Runs")

SUBMISSION_HEADERS: Final = [
    header("Idempotency-Key", "Stands for the submission's `id`."),
    header("traceparent", "The run's trace becomes part of this one."),
]
LAST_EVENT_ID: Final = header("Last-Event-ID", "The id of the last event that was read.")


class Waiting(Document, frozen=True):
    wait: Annotated[float, Meta(ge=0, le=3_600, description="Seconds to wait for the end.")] = 0


class After(Document, frozen=True):
    after: Seq = 0


class Paging(Document, frozen=True):
    limit: PageSize = 50
    cursor: Name | None = None


def keyed(call: Call, message: Any) -> Any:
    """Gives a submission or a command its id from the header."""
    key = read_header(call.request, "Idempotency-Key", Name)
    if key and message.id not in (None, key):
        raise Invalid("Idempotency-Key and the body's id differ. Send one of them.")
    return replace(message, id=key) if key else message


@routes.add("POST /v1/runs", status=202, parameters=SUBMISSION_HEADERS)
async def submit_run(call: Call, query: Waiting, body: Submission) -> RunView:
    """Starts a run, and answers once it is in SQL. One id gives one run."""
    traceparent = call.request.headers.get("traceparent")
    run = await call.gateway.submit(call.caller, keyed(call, body), traceparent)
    return await call.gateway.wait(call.caller, run.id, query.wait) if query.wait else run


@routes.add("GET /v1/runs")
async def list_runs(call: Call, query: RunFilter) -> RunPage:
    """Lists runs, newest first."""
    return await call.gateway.list_runs(call.caller, query)


@routes.add("GET /v1/runs/{run}")
async def read_run(call: Call, run: str, query: Waiting) -> RunView:
    """Reads a run. `wait` holds the request until the run ends or blocks."""
    return await call.gateway.wait(call.caller, run, query.wait)


@routes.add(
    "GET /v1/runs/{run}/events",
    parameters=[LAST_EVENT_ID],
    responses={"204": {"description": "The reader has seen the end, and need not reconnect"}},
)
async def follow_run(call: Call, run: str, query: After) -> EventStream:
    """Streams a run's events until it ends."""
    after = read_header(call.request, "Last-Event-ID", Seq) or query.after
    if not await call.gateway.has_more(call.caller, run, after):
        return Response(status_code=204)  # type: ignore[return-value]
    return EventStream(
        _frames(call.gateway.follow(call.caller, run, after)), call.gateway.holding(None)
    )


async def _frames(events: AsyncGenerator[Event, None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(events):
        async for event in events:
            yield frame(event, event.seq or None)


@routes.add("GET /v1/runs/{run}/timeline")
async def read_timeline(call: Call, run: str) -> Timeline:
    """Says where each step's time went, with its attempts, receipts and refusals."""
    return timeline_of(await call.gateway.journal(call.caller, run), time.time())


@routes.add("POST /v1/runs/{run}/answers")
async def answer_question(call: Call, body: commands.Answer) -> RunView:
    """Answers an open question, with `values` or in free `text`."""
    return await call.gateway.steer(call.caller, keyed(call, body))


@routes.add("POST /v1/runs/{run}/cancel")
async def cancel_run(call: Call, body: commands.Cancel) -> RunView:
    """Stops a run and its working agents."""
    return await call.gateway.steer(call.caller, keyed(call, body))


@routes.add("POST /v1/runs/{run}/retry")
async def retry_run(call: Call, body: commands.Retry) -> RunView:
    """Opens an ended run again. Finished work is kept, except from `from_step` on."""
    return await call.gateway.steer(call.caller, keyed(call, body))


@routes.add("POST /v1/runs/{run}/resolve", role="operator")
async def resolve_step(call: Call, body: commands.Resolve) -> RunView:
    """Settles a step whose outcome is unknown."""
    return await call.gateway.steer(call.caller, keyed(call, body))


@routes.add("POST /v1/runs/{run}/feedback")
async def give_feedback(call: Call, body: commands.Feedback) -> RunView:
    """Says whether a run or a step was good, which routing learns from."""
    return await call.gateway.steer(call.caller, keyed(call, body))


@routes.add("GET /v1/inbox")
async def list_inbox(call: Call, query: Paging) -> Inbox:
    """Lists the runs that have open questions or, for operators, unknown outcomes."""
    return await read_inbox(call.gateway, call.caller, query.limit, query.cursor)
