"""Keeps track of a run's steps as its events arrive, and can print a line for each."""

import time
from dataclasses import dataclass
from typing import Final

from dure.cli.output import one_line, warn
from dure.events import facts
from dure.events.phrasing import STAGE_LABELS, duration
from dure.events.views import ENDED, RunStatus, Status
from dure.runs.transitions import TRANSITIONS

_STATUS_AFTER: Final[dict[type, Status]] = {
    kind: status
    for moves in TRANSITIONS.values()
    for kind, status in moves.items()
    if kind is not facts.StepHeld
}
_NOTE_CELLS: Final = 300


@dataclass(slots=True)
class Row:
    name: str
    agent: str
    stage: bool = False
    added: bool = False
    """It is in no plan, so the run's outcome may not give its error."""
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
    def __init__(self, lines: bool = False) -> None:
        self.rows: dict[str, Row] = {}
        self.waiting: str | None = None
        self._lines = lines
        self._plan_approval: Row | None = None

    def apply(self, event: facts.Event, news: bool = True) -> None:
        """What is not `news` happened before the command began, and gets no line."""
        self.waiting = None
        if isinstance(event, facts.PlanAdopted):
            self.rows |= {step.id: Row(step.id, step.agent) for step in event.steps}
        elif isinstance(event, facts.StepAdded):
            stage = STAGE_LABELS.get(event.role)
            self.rows[event.step] = Row(stage or event.step, event.spec.agent, bool(stage), True)
            if event.role == "approve":
                self._plan_approval = self.rows[event.step]
        elif isinstance(event, facts.StepFact) and (row := self.rows.get(event.step)):
            _update(row, event)
            if self._is_refusal(row, event):
                row.note = ""
            if self._lines and news and _deserves_a_line(row, event):
                warn(_line(row, event))
        elif isinstance(event, facts.RunEnded) and event.status is RunStatus.FAILED:
            for row in self.rows.values():
                if _is_left_to_outcome(row):
                    row.note = ""

    def _is_refusal(self, row: Row, event: facts.StepFact) -> bool:
        """Whether the step ends for want of a yes, which the run's outcome will say."""
        if isinstance(event, facts.StepSkipped):
            return bool(event.error) and not (event.passable or row.added)
        asking = self._plan_approval is not None and self._plan_approval.status is Status.BLOCKED
        return asking and isinstance(event, facts.StepCanceled)

    def explain(self, waiting: str | None) -> None:
        """Says why nothing is happening, until something does."""
        if waiting and waiting != self.waiting and self._lines:
            warn(one_line(waiting))
        self.waiting = waiting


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


def _is_left_to_outcome(row: Row) -> bool:
    """Whether its note is an error that the run's outcome gives whole."""
    return row.status is Status.FAILED and not row.added


def _line(row: Row, event: facts.StepFact) -> str:
    word = "retrying" if isinstance(event, facts.StepRetried) else row.status
    said = f": {row.note}" if row.note and not _is_left_to_outcome(row) else ""
    took = f" in {row.took}" if row.ended_at and row.took else ""
    return one_line(f"{row.name} ({row.agent}) {word}{took}{said}", _NOTE_CELLS)


def _deserves_a_line(row: Row, event: facts.StepFact) -> bool:
    if isinstance(event, facts.StepHeld | facts.StepRetried):
        return True
    return not row.stage and _STATUS_AFTER.get(type(event)) in ENDED
