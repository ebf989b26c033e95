"""Draws a run's timeline in the terminal."""

from typing import Final

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dure.cli.live import MARKS
from dure.cli.output import one_line
from dure.events.phrasing import duration
from dure.events.reports import Phase, StepTimeline, Timeline

_PHASES: Final[dict[Phase, tuple[str, str, str]]] = {
    "queued": ("░", "blue", "queued"),
    "waiting": ("─", "dim", "waiting for steps"),
    "person": ("▒", "yellow", "waiting for a person"),
    "working": ("█", "green", "working"),
}
"""Glyphs differ, so it reads without colour. Where two share a cell, the later here wins."""
_BAR_CELLS_MIN: Final = 12


def waterfall(timeline: Timeline, width: int) -> RenderableType:
    total_s = max(timeline.until - timeline.started_at, 1e-6)
    names = [_name(step) for step in timeline.steps]
    phases = [p for p in _PHASES if any(_spent(step, p, timeline) for step in timeline.steps)]
    labels = max((name.cell_len for name in names), default=0)
    cells = max(width - labels - 10 * len(phases) - 2, _BAR_CELLS_MIN)
    table = Table(box=None, pad_edge=False, padding=(0, 1), header_style="dim")
    table.add_column("STEP", no_wrap=True)
    table.add_column(f"0{duration(total_s):>{cells - 1}}", no_wrap=True, width=cells)
    for phase in phases:
        table.add_column(phase.upper(), justify="right", no_wrap=True)
    for name, step in zip(names, timeline.steps, strict=True):
        spent = [_spent(step, phase, timeline) for phase in phases]
        times = [duration(seconds) if seconds else "" for seconds in spent]
        table.add_row(name, _bar(step, timeline, total_s, cells), *times)
    legend = [Text.assemble((_PHASES[p][0], _PHASES[p][1]), f" {_PHASES[p][2]}") for p in phases]
    return Group(table, Text(), Text("  ").join(legend))


def _name(step: StepTimeline) -> Text:
    attempts = f" ×{step.attempts}" if step.attempts > 1 else ""
    name = one_line(step.role if step.stage else step.id, 24)
    return Text.assemble(MARKS[step.status], " ", (name, "dim" if step.stage else ""), attempts)


def _spent(step: StepTimeline, phase: Phase, timeline: Timeline) -> float:
    parts = [part for part in step.segments if part.phase == phase]
    return sum(max(0, (part.end or timeline.until) - part.start) for part in parts)


def _bar(step: StepTimeline, timeline: Timeline, total_s: float, cells: int) -> Text:
    def cell(at: float) -> int:
        return min(max(round((at - timeline.started_at) / total_s * cells), 0), cells)

    bar = [(" ", "")] * cells
    for part in sorted(step.segments, key=lambda part: list(_PHASES).index(part.phase)):
        first = min(cell(part.start), cells - 1)
        last = max(cell(part.end or timeline.until), first + 1)
        bar[first:last] = [_PHASES[part.phase][:2]] * (last - first)
    return Text.assemble(*bar)
