"""The rows that derive from a run's state. Commits and `dure replay` both build them here."""

from collections.abc import Iterable, Iterator
from typing import Any, Final

from dure.events import facts as f
from dure.events.base import as_text
from dure.events.values import excerpt
from dure.runs.state import Run, Step
from dure.store.db import safe_text

Row = tuple[Any, ...]

RUN_CHANGES: Final = (
    "id", "version", "status", "due_at", "ended_at", "updated_at", "reply", "replied_at", "planned",
)  # fmt: skip
RUN_COLUMNS: Final = (
    *RUN_CHANGES, "lane", "principal", "user", "conversation_id", "request", "created_at",
)  # fmt: skip
STEP_COLUMNS: Final = (
    "run_id", "id", "agent", "status", "attempt", "waits", "since", "team", "created_at",
)  # fmt: skip
STEP_CHANGES: Final = STEP_COLUMNS[2:7]
JOURNAL_COLUMNS: Final = ("run_id", "seq", "facts")

_SAID_CHARS: Final = 2_000
_DISPATCHES_MAX: Final = 10


def run_changes(run: Run, due_at: float | None) -> Row:
    ended = run.ended
    reply, replied_at = _reply(run) if ended or run.questions else (None, None)
    return (
        run.id,
        run.seq,
        run.status,
        due_at,
        ended.at if ended else None,
        run.changed_at if ended else None,
        reply,
        replied_at,
        run.plan is not None,
    )


def run_row(run: Run, due_at: float | None) -> Row:
    accepted = run.accepted
    request = safe_text((accepted.submission.text or "")[:_SAID_CHARS])
    owner = (accepted.principal, run.user or "", run.conversation_id)
    return (*run_changes(run, due_at), accepted.lane, *owner, request, accepted.at)


def _reply(run: Run) -> tuple[str | None, float | None]:
    """What the conversation remembers Dure saying, with what was delegated on the way."""
    if run.accepted.planned and not run.accepted.submission.conversation_id:
        return None, None
    if not run.ended:
        question = list(run.questions.values())[-1]
        return safe_text(question.text[:_SAID_CHARS]), question.asked_at
    dispatches = [
        f"{run.steps[step.parent].agent} → @{step.agent}: {excerpt(as_text(step.spec.input), 120)}"
        for step in (run.steps.values() if run.delegations else ())
        if step.role in ("delegate", "handoff") and step.parent and step.attempt
    ]
    said = (run.ended.answer or run.ended.error or "")[:_SAID_CHARS]
    return safe_text("\n".join([*dispatches[:_DISPATCHES_MAX], said])) or None, run.ended.at


def step_row(run: Run, step: Step) -> Row:
    waits = step.blocked.waits if step.blocked else "worker" if step.held else None
    return (
        run.id,
        step.id,
        step.agent if step.attempt else safe_text(step.agent),
        step.status,
        step.attempt,
        waits,
        step.changed_at,
        step.added.team if step.added else None,
        run.accepted.at,
    )


def file_rows(run: Run, facts: Iterable[f.Fact]) -> Iterator[dict[str, Any]]:
    """The files that these facts make the run refer to."""
    for fact in facts:
        if type(fact) in (f.RunAccepted, f.RunClassified, f.QuestionAnswered):
            for file in run.files:
                yield {"run_id": run.id, "file_id": file.id, "attached": True}
            continue
        result = fact.result if type(fact) is f.StepDone else getattr(fact, "checkpoint", None)
        if result and (result.files or result.stored):
            for made in filter(None, (*result.files, result.stored)):
                yield {"run_id": run.id, "file_id": made.id, "attached": False}
