"""Results and failures as Markdown, with no model."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from dure.events.base import as_text
from dure.events.stages import FinalizeTask
from dure.events.work import StepResult
from dure.finalizer.wording import Wording
from dure.sdk.prompt import without_echo

_COLUMNS_MAX: Final = 8
_LEVELS_MAX: Final = 4


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def report(results: Sequence[StepResult], wording: Wording) -> str:
    """One result stands alone; several get a heading each."""
    if len(results) == 1:
        return _body(results[0], wording)
    return paragraphs(*(f"## {_name(result)}\n\n{_body(result, wording)}" for result in results))


def shortfalls(task: FinalizeTask, wording: Wording) -> str:
    """What failed and why the run stopped. These never depend on a model to mention them."""
    lines = "\n".join(f"- {_failure(failure, wording)}" for failure in task.failures)
    return paragraphs(
        lines and f"## {wording.failures}\n\n{lines}",
        task.stopped and wording.stopped.format(task.stopped),
    )


def _name(result: StepResult) -> str:
    return _line(result.title or result.id)


def _line(value: object) -> str:
    return " ".join(as_text(value).split())


def _failure(step: StepResult, wording: Wording) -> str:
    status = {"skipped": wording.skipped, "canceled": wording.canceled}.get(step.status)
    head = f"{_name(step)} ({step.agent}, {status or wording.failed})"
    return f"{head}: {_line(step.error)}" if step.error else head


def _body(result: StepResult, wording: Wording) -> str:
    if isinstance(result.output, dict | list) and result.output:
        text = paragraphs(result.summary, _structure(result.output))
    else:
        text = without_echo(as_text(result.output)).strip("\n") or result.summary or ""
    names = ", ".join(_line(file.name) for file in result.files)
    return paragraphs(text, names and wording.files.format(names)) or wording.empty


def _structure(value: Any) -> str:
    if _is_table(value):
        rows = [list(value[0]), ["---"] * len(value[0])]
        rows += [[row[key] for key in value[0]] for row in value]
        cells = ([_line(cell).replace("|", r"\|") for cell in row] for row in rows)
        return "\n".join(f"| {' | '.join(row)} |" for row in cells)
    return "\n".join(_bullets(value, 0))


def _is_table(value: Any) -> bool:
    """Two or more flat records with the same few keys."""
    return (
        isinstance(value, list)
        and len(value) > 1
        and all(isinstance(row, dict) and row.keys() == value[0].keys() for row in value)
        and 0 < len(value[0]) <= _COLUMNS_MAX
        and not any(isinstance(cell, dict | list) for row in value for cell in row.values())
    )


def _bullets(value: dict[str, Any] | list[Any], level: int) -> Iterator[str]:
    indent = "  " * level
    for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
        if isinstance(item, dict | list) and item and level < _LEVELS_MAX:
            yield f"{indent}- {_line(key)}:"
            yield from _bullets(item, level + 1)
        else:
            label = f"{_line(key)}: " if isinstance(value, dict) else ""
            text = as_text(item).strip().replace("\n", f"\n{indent}  ")
            yield f"{indent}- {label}{text}".rstrip()
