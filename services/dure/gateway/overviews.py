"""Views over many runs, for the API and the console alike."""

from typing import Annotated, Final

from msgspec import Meta
from msgspec.structs import replace

from dure.events import hub, reports
from dure.events.base import Document, as_text
from dure.events.cards import Card
from dure.events.commands import Name
from dure.events.errors import NotFound, suggest
from dure.events.values import excerpt
from dure.gateway.access import Caller
from dure.gateway.conversation import runs_of
from dure.gateway.core import Gateway
from dure.runs.state import Run, Step
from dure.store import listing
from dure.store.agents import load_agents
from dure.store.runs import load_run

_BOARD_RUNS: Final = 20
_MESSAGES: Final = 30
_FOUND: Final = 20


class AgentFilter(Document, frozen=True):
    text: Annotated[str, Meta(max_length=4_000)] = ""
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1_000
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0


async def _catalog(gateway: Gateway, caller: Caller) -> list[tuple[Card, bool]]:
    """From the store, so that an operator can look at it while no hub is up."""
    records = await load_agents(gateway.store)
    return [
        (record.card, record.online)
        for _, record in sorted(records.items())
        if record.card.allows(caller.speaker)
    ]


async def read_agents(gateway: Gateway, caller: Caller, wanted: AgentFilter) -> reports.AgentList:
    scores: dict[str, float] = {}
    note = None
    if wanted.text.strip():
        search = hub.SearchAgents(wanted.text, min(wanted.limit, _FOUND), diverse=False)
        found: hub.Found = await gateway.hub(caller, search, hub.Found)
        cards, note = [(hit.card, hit.online) for hit in found.hits], found.note
        scores = {hit.card.name: hit.score for hit in found.hits}
    else:
        cards = await _catalog(gateway, caller)
    page = cards[wanted.skip : wanted.skip + wanted.limit]
    loads = await listing.agent_loads(gateway.store, [card.name for card, _ in page], caller.reach)
    agents = tuple(
        reports.AgentStatus(
            card.name, online, card.description, card, *loads[card.name], scores.get(card.name)
        )
        for card, online in page
    )
    return reports.AgentList(agents, len(cards), note)


async def read_teams(gateway: Gateway, caller: Caller) -> dict[str, list[Card]]:
    teams: dict[str, list[Card]] = {}
    for card, _ in await _catalog(gateway, caller):
        if card.team:
            teams.setdefault(card.team, []).append(card)
    return dict(sorted(teams.items()))


async def read_board(gateway: Gateway, caller: Caller, team: str) -> reports.Board:
    teams = await read_teams(gateway, caller)
    if team not in teams:
        raise NotFound(f"There is no team {team!r}. {suggest(team, teams)}", code="unknown_team")
    tasks: list[reports.BoardTask] = []
    for run_id in await listing.team_runs(gateway.store, team, caller.reach, _BOARD_RUNS):
        if run := await load_run(gateway.store, run_id):
            steps = run.steps.values()
            tasks += [_task(run, step) for step in steps if step.added and step.added.team == team]
    lead = next((card.name for card in teams[team] if card.leads), None)
    return reports.Board(team, lead, tuple(card.name for card in teams[team]), tuple(tasks))


def _task(run: Run, step: Step) -> reports.BoardTask:
    return reports.BoardTask(
        run=run.id,
        step=step.id,
        subject=step.spec.title or excerpt(as_text(step.spec.input)),
        assignee=step.owner or step.agent or None,
        status=step.status,
        result=step.error or (step.result.brief if step.result else None),
        blocked_by=tuple(name for name in step.spec.after or () if not run.steps[name].passes),
    )


def unknown_outcomes(caller: Caller, run: Run) -> tuple[reports.UnknownOutcome, ...]:
    """They are for operators to settle. Others see only that the run is blocked."""
    return tuple(
        reports.UnknownOutcome(step.id, step.agent, step.blocked.reason)
        for step in run.steps.values()
        if caller.operator and step.blocked and step.blocked.waits == "operator"
    )


async def read_inbox(
    gateway: Gateway, caller: Caller, limit: int, cursor: Name | None
) -> reports.Inbox:
    page = await listing.waiting_runs(gateway.store, caller.reach, limit, cursor)
    items = []
    for summary in page.runs:
        if run := await load_run(gateway.store, summary.id):
            questions, unknown = tuple(run.questions.values()), unknown_outcomes(caller, run)
            if questions or unknown:
                items.append(reports.InboxItem(summary, questions, unknown))
    return reports.Inbox(tuple(items), page.next)


async def read_messages(
    gateway: Gateway, caller: Caller, conversation_id: str, user: str | None
) -> reports.Messages:
    wanted = runs_of(caller, conversation_id, user)
    page = await gateway.list_runs(caller, replace(wanted, limit=_MESSAGES))
    runs = [await gateway.read(caller, run.id) for run in reversed(page.runs)]
    return reports.Messages(tuple(runs), page.next is not None)
