"""How far a plan has come."""

from collections.abc import Sequence
from typing import Any, Final

from dure.events.base import as_text
from dure.events.plans import Plan
from dure.events.values import excerpt
from dure.events.views import Status
from dure.events.work import StepResult

STEPS_SHOWN: Final = 60


def result_text(result: StepResult) -> str:
    """The output, or its summary where it is too large to have come along."""
    return as_text(result.output) or result.summary or ""


def described(plan: Plan, results: Sequence[StepResult]) -> list[dict[str, Any]]:
    """The steps as a model is shown them. Of a long plan, the failed and the last ones."""
    latest = {result.id: result for result in results}
    rows = []
    for position, step in enumerate(plan.steps, start=-len(plan.steps)):
        result = latest.get(step.id) or StepResult(step.id, step.agent, Status.PENDING)
        if position >= -STEPS_SHOWN or result.status == Status.FAILED:
            row = {
                "id": step.id,
                "agent": step.agent,
                "input": excerpt(as_text(step.input)),
                "after": step.after,
                "status": result.status,
                "result": excerpt(result.summary or as_text(result.output)),
                "error": excerpt(result.error or ""),
            }
            rows.append({key: value for key, value in row.items() if value})
    return rows
