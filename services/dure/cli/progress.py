"""Shows a run's steps as its events arrive: a live table on a terminal, and else a line each."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from dure.cli.output import inert, one_line, warn
from dure.events import facts
from dure.events.phrasing import STAGE_LABELS, duration
from dure.events.views import ENDED, Status
from dure.runs.transitions import TRANSITIONS

_STATUS_AFTER: Final[dict[type, Status]] = {
    kind: status
    for moves in TRANSITIONS.values()
    for kind, status in moves.items()
    if kind is not facts.StepHeld
}
MARKS: Final = {
    Status.PENDING: ("·", "dim"),
    Status.REQUESTED: ("○", "dim"),
    Status.ACKNOWLEDGED: ("●", "cyan"),
    Status.WORKING: ("●", "cyan"),
    Status.BLOCKED: ("?", "yellow"),
    Status.DONE: ("✓", "green"),
    Status.VERIFIED: ("✓", "bold green"),
    Status.FAILED: ("✗", "red"),
    Status.SKIPPED: ("–", "dim"),
    Status.CANCELED: ("✗", "dim"),
}
_BUSY: Final = (Status.ACKNOWLEDGED, Status.WORKING)
_BY_URGENCY: Final = (*_BUSY, Status.BLOCKED, Status.FAILED, Status.REQUESTED, Status.PENDING)
_NOTE_CELLS: Final = 300
_DRAFT_LINES: Final = 5


@dataclass(slots=True)
class Row:
    name: str
    agent: str
    stage: bool = False
    status: Status = Status.PENDING
    note: str = ""
    text: str = ""
    """The end of its partial text."""
    started_at: float | None = None
    ended_at: float | None = None

    @property
    def took(self) -> str:
        if self.started_at is None:
            return ""
        return duration(max(0, (self.ended_at or time.time()) - self.started_at))


class Progress:
    """`quiet` prints no lines where there is no terminal."""

    def __init__(self, quiet: bool = False) -> None:
        self.rows: dict[str, Row] = {}
        self._console = Console(stderr=True)
        self._lines = not quiet and not self._console.is_terminal
        self._spinner = Spinner("dots", style="cyan")
        self._waiting: str | None = None

    @contextmanager
    def showing(self) -> Iterator[None]:
        if not self._console.is_terminal:
            yield
            return
        with Live(console=self._console, get_renderable=self.render, refresh_per_second=10):
            yield

    def apply(self, event: facts.Event, news: bool = True) -> None:
        """What is not `news` happened before the command began, and gets no line."""
        self._waiting = None
        if isinstance(event, facts.PlanAdopted):
            self.rows |= {step.id: Row(step.id, step.agent) for step in event.steps}
        elif isinstance(event, facts.StepAdded):
            stage = STAGE_LABELS.get(event.role)
            self.rows[event.step] = Row(stage or event.step, event.spec.agent, bool(stage))
        elif isinstance(event, facts.StepFact) and (row := self.rows.get(event.step)):
            _update(row, event)
            if self._lines and news and _deserves_a_line(row, event):
                word = "retrying" if isinstance(event, facts.StepRetried) else row.status
                said = f": {row.note}" if row.note else ""
                took = f" in {row.took}" if row.ended_at and row.took else ""
                warn(one_line(f"{row.name} ({row.agent}) {word}{took}{said}", _NOTE_CELLS))

    def explain(self, waiting: str | None) -> None:
        """Says why nothing is happening, until something does."""
        if waiting and waiting != self._waiting and self._lines:
            warn(one_line(waiting))
        self._waiting = waiting

    def render(self) -> RenderableType:
        rows = [row for row in list(self.rows.values()) if not (row.stage and _is_over(row))]
        shown = _most_urgent(rows, max(self._console.height - _DRAFT_LINES - 3, 3))
        table = Table.grid(padding=(0, 1))
        for _ in range(5):
            table.add_column(no_wrap=True)
        for row in shown:
            table.add_row(*self._cells(row))
        parts: list[RenderableType] = [table]
        if len(shown) < len(rows):
            counts = Counter(row.status for row in rows)
            parts.append(Text(", ".join(f"{n:,} {name}" for name, n in counts.items()), "dim"))
        for row in shown:
            if row.stage and row.text:
                lines = inert(row.text).splitlines()[-_DRAFT_LINES:]
                parts.append(Text("\n".join(lines), "dim", no_wrap=True, overflow="ellipsis"))
        if waiting := self._waiting:
            parts.append(Text(one_line(waiting), "yellow"))
        return Group(*parts)

    def _cells(self, row: Row) -> list[RenderableType]:
        mark, style = MARKS[row.status]
        agent = "" if row.stage or row.agent == row.name else row.agent
        note = row.note or ("" if row.stage else row.text.rstrip().rpartition("\n")[2])
        return [
            self._spinner if row.status in _BUSY else Text(mark, style),
            Text(one_line(row.name, 24)),
            Text(one_line(agent, 18), "dim"),
            Text(row.took, "dim", justify="right"),
            Text(one_line(note, max(self._console.width - 56, 10)), style if row.note else "dim"),
        ]


def _update(row: Row, event: facts.StepFact) -> None:
    if isinstance(event, facts.StepProgress):
        row.note = event.progress or row.note
        row.text = ((row.text if event.text_from else "") + event.text)[-2_000:]
    elif isinstance(event, facts.StepHeld):
        row.note = event.reason
    elif status := _STATUS_AFTER.get(type(event)):
        row.status, row.text = status, ""
        row.note = getattr(event, "error", None) or getattr(event, "reason", None) or ""
        row.ended_at = event.at if status in (*ENDED, Status.BLOCKED) else None
        if isinstance(event, facts.StepRequested):
            row.agent, row.started_at = event.receiver, event.at
        elif isinstance(event, facts.StepAcknowledged):
            row.started_at = event.taken_at
        elif isinstance(event, facts.StepDone):
            row.note = event.result.summary or ""


def _is_over(row: Row) -> bool:
    return row.status in ENDED and row.status is not Status.FAILED


def _deserves_a_line(row: Row, event: facts.StepFact) -> bool:
    if isinstance(event, facts.StepHeld | facts.StepRetried):
        return True
    return not row.stage and _STATUS_AFTER.get(type(event)) in ENDED


def _most_urgent(rows: list[Row], room: int) -> list[Row]:
    """In the plan's order."""
    rank = {status: place for place, status in enumerate(_BY_URGENCY)}
    places = sorted(range(len(rows)), key=lambda place: rank.get(rows[place].status, len(rank)))
    return [rows[place] for place in sorted(places[:room])]
