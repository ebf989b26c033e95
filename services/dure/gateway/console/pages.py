"""What each page shows: its template and the values for it."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from secrets import token_hex
from typing import Annotated, Any, Final

from msgspec import Meta
from msgspec.structs import replace
from starlette.responses import RedirectResponse, Response

from dure.events.base import Document
from dure.events.errors import DureError
from dure.events.facts import RunAccepted
from dure.events.reports import RunFilter
from dure.events.values import FileRef
from dure.events.views import RunStatus, Status
from dure.gateway import overviews
from dure.gateway.console.graph import draw, levels_of
from dure.gateway.dead_letters import read_dead_letters
from dure.gateway.endpoints import Call
from dure.gateway.inputs import Seq, read_query
from dure.gateway.routes.runs import Paging
from dure.gateway.timeline import timeline_of
from dure.runs.apply import replay
from dure.runs.rendering import step_input
from dure.runs.state import Run, Step
from dure.runs.view import shown, view

Page = tuple[str, dict[str, Any]]

_LANES_MAX: Final = 500
_AGENTS_MAX: Final = 100


class _RunsQuery(RunFilter, frozen=True):
    hours: Annotated[int, Meta(ge=1, le=100_000)] | None = None


class _RunQuery(Document, frozen=True):
    step: str | None = None
    status: Status | None = None
    skip: Seq = 0


@dataclass(frozen=True)
class _Unfetched:
    """Fills templates in without loading outputs that are too large to show."""

    run: Run

    def stored_value(self, file: FileRef) -> str:
        return f"[a stored output of {file.size:,} bytes]"


def _filled_input(run: Run, step: Step) -> Any:
    """The template itself until the step has begun, or if it cannot be filled in."""
    with suppress(DureError):
        if step.begun and step.spec.for_each is None and shown(step):
            return step_input(_Unfetched(run), step)
    return step.spec.input


async def _runs(call: Call) -> Page:
    query = read_query(call.request, _RunsQuery)
    wanted = replace(query, since=time.time() - query.hours * 3_600) if query.hours else query
    page = await call.gateway.list_runs(call.caller, wanted)
    values = {"query": query, "page": page, "filtered": query != _RunsQuery()}
    return "runs.html", values | {"statuses": list(RunStatus)}


async def _run(call: Call, run_id: str) -> Page:
    query = read_query(call.request, _RunQuery)
    facts = await call.gateway.journal(call.caller, run_id)
    state, timeline = replay(facts), timeline_of(facts, time.time())
    run = view(state)
    chosen = next((step for step in timeline.steps if step.id == query.step), None)
    levels, counts = levels_of(run.steps), Counter(step.status for step in run.steps)
    viewer = call.gateway.settings.trace_url
    kept = f"status={query.status}&" * bool(query.status) + f"skip={query.skip}&" * bool(query.skip)
    return "run.html", {
        "query": query,
        "run": run,
        "timeline": timeline,
        "unknown": overviews.unknown_outcomes(call.caller, state),
        "tally": {str(status): counts[status] for status in Status if counts[status]},
        "levels": levels,
        "graph": draw(levels),
        "lanes": [step for step in timeline.steps if query.status in (None, step.status)],
        "lanes_max": _LANES_MAX,
        "chosen": chosen,
        "chosen_input": chosen and _filled_input(state, state.steps[chosen.id]),
        "step_link": f"?{kept}step=",
        "trace_link": viewer and viewer.replace("{trace_id}", run.trace_id),
    }


async def _new_chat(_: Call) -> Response:
    return RedirectResponse(f"/chat/{token_hex(8)}", 303)


async def _chat(call: Call, conversation_id: str) -> Page:
    gateway, caller = call.gateway, call.caller
    messages = await overviews.read_messages(gateway, caller, conversation_id, None)
    recent = await gateway.list_runs(caller, RunFilter(principal=caller.principal, limit=200))
    # Newest conversation first, each under its oldest request.
    threads = {run.conversation_id: run for run in recent.runs if run.request and not run.user}
    followed = [run for run in messages.runs if not run.status.ended] or messages.runs[-1:]
    return "chat.html", {
        "since": followed[0].created_at if followed else 0,
        "conversation_id": conversation_id,
        "turns": [(run, await _attached(call, run.id)) for run in messages.runs],
        "earlier": messages.earlier,
        "threads": list(threads.values())[:20],
    }


async def _attached(call: Call, run_id: str) -> tuple[FileRef, ...]:
    facts = await call.gateway.journal(call.caller, run_id)
    return next((fact.files for fact in facts if isinstance(fact, RunAccepted)), ())


async def _inbox(call: Call) -> Page:
    query = read_query(call.request, Paging)
    inbox = await overviews.read_inbox(call.gateway, call.caller, query.limit, query.cursor)
    return "inbox.html", {"query": query, "inbox": inbox}


async def _agents(call: Call) -> Page:
    query = replace(read_query(call.request, overviews.AgentFilter), limit=_AGENTS_MAX)
    found = await overviews.read_agents(call.gateway, call.caller, query)
    return "agents.html", {"query": query, "found": found}


async def _teams(call: Call) -> Page:
    return "teams.html", {"teams": await overviews.read_teams(call.gateway, call.caller)}


async def _board(call: Call, team: str) -> Page:
    return "board.html", {"board": await overviews.read_board(call.gateway, call.caller, team)}


async def _dead_letters(call: Call) -> Page:
    call.caller.require("operator")
    return "dead_letters.html", {"letters": await read_dead_letters(call.gateway)}


PAGES: Final[dict[str, Callable[..., Awaitable[Page | Response]]]] = {
    "/": _runs,
    "/runs/{run_id}": _run,
    "/chat": _new_chat,
    "/chat/{conversation_id:path}": _chat,
    "/inbox": _inbox,
    "/agents": _agents,
    "/teams": _teams,
    "/teams/{team:path}": _board,
    "/dead-letters": _dead_letters,
}
