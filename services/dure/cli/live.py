"""Draws a run's progress as a live table, for a terminal."""

from collections import Counter
from typing import Final

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from dure.cli.output import inert, one_line
from dure.cli.progress import Progress, Row
from dure.events.views import ENDED, Status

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
_DRAFT_LINES: Final = 5


class LiveTable:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._console = Console(stderr=True)
        self._spinner = Spinner("dots", style="cyan")

    def showing(self) -> Live:
        return Live(console=self._console, get_renderable=self.render, refresh_per_second=10)

    def render(self) -> RenderableType:
        rows = list(self._progress.rows.values())
        rows = [row for row in rows if not (row.stage and _is_over(row))]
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
        if waiting := self._progress.waiting:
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


def _is_over(row: Row) -> bool:
    return row.status in ENDED and row.status is not Status.FAILED


def _most_urgent(rows: list[Row], room: int) -> list[Row]:
    """In the plan's order."""
    rank = {status: place for place, status in enumerate(_BY_URGENCY)}
    places = sorted(range(len(rows)), key=lambda place: rank.get(rows[place].status, len(rank)))
    return [rows[place] for place in sorted(places[:room])]
