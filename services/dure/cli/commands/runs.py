"""`dure runs`."""

import re
import time
from datetime import datetime
from typing import Annotated

from cyclopts import Parameter

from dure.cli.gateway import Gateway
from dure.cli.options import Json
from dure.cli.output import moment, print_json, print_table, warn
from dure.events.errors import Invalid, NotFound
from dure.events.phrasing import duration
from dure.events.reports import RunPage, RunSummary
from dure.events.views import RunStatus
from dure.runs.why import lacks_worker

_UNITS_S = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


def runs(
    text: Annotated[str | None, Parameter(help="Words of the request.")] = None,
    *,
    status: Annotated[RunStatus | None, Parameter(help="Only runs with this status.")] = None,
    agent: Annotated[str | None, Parameter(help="Only runs that used this agent.")] = None,
    user: Annotated[str | None, Parameter(help="Only this end user's.")] = None,
    conversation: Annotated[str | None, Parameter(help="Only this conversation's.")] = None,
    since: Annotated[str | None, Parameter(help="An age such as 2h, or an ISO date.")] = None,
    limit: Annotated[int, Parameter(help="At most 500.")] = 20,
    cursor: Annotated[str | None, Parameter(help="Where the page before left off.")] = None,
    json: Json = False,
) -> None:
    """List runs, newest first."""
    gateway = Gateway()
    page = gateway.get(
        "/v1/runs",
        RunPage,
        text=text,
        status=status,
        agent=agent,
        user=user,
        conversation_id=conversation,
        since=since and _epoch(since),
        limit=limit,
        cursor=cursor,
    )
    if json:
        print_json(page)
    elif not page.runs:
        warn("No runs found. `dure ask TEXT` starts one.")
    else:
        held = [run.id for run in page.runs if _is_held(gateway, run)]
        rows = [_row(run, run.id in held) for run in page.runs]
        print_table(["run", "status", "started", "took", "request"], rows)
        if held:
            warn(f"To see which worker is missing: dure why {held[0]}")
        if page.next:
            warn(f"For older runs, add --cursor {page.next}")


def _is_held(gateway: Gateway, run: RunSummary) -> bool:
    """Only the run itself says what it waits for."""
    if run.status not in (RunStatus.PLANNING, RunStatus.RUNNING):
        return False
    try:
        return lacks_worker(gateway.read(run.id).waiting)
    except NotFound:  # It has been erased since.
        return False


def _row(run: RunSummary, held: bool) -> list[str]:
    status = f"{run.status} (no worker)" if held else run.status
    took = duration((run.ended_at or time.time()) - run.created_at)
    return [run.id, status, moment(run.created_at), took, run.request or "(a plan)"]


def _epoch(since: str) -> float:
    if age := re.fullmatch(r"(\d{1,9})\s*([smhd])", since.strip().lower()):
        return max(0, time.time() - int(age[1]) * _UNITS_S[age[2]])
    try:
        return max(0, datetime.fromisoformat(since.strip()).timestamp())
    except ValueError:
        detail = f"--since takes an age (30m, 2h, 7d) or a date (2027-01-31), not {since!r}."
        raise Invalid(detail) from None
