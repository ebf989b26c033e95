"""`dure show`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from dure.cli.gateway import Gateway
from dure.cli.options import Json, RunId
from dure.cli.outcome import answer_of, needs
from dure.cli.output import Exit, moment, one_line, print_json, print_table, say, warn
from dure.events.base import decode
from dure.events.errors import Conflict, NotFound, suggest
from dure.events.phrasing import duration
from dure.events.values import FileRef
from dure.events.views import RunStatus, RunView, StepView


def show(
    run: RunId,
    /,
    *,
    step: Annotated[str | None, Parameter(help="Print this step's whole output.")] = None,
    save: Annotated[Path | None, Parameter(help="Save its output files in this folder.")] = None,
    follow: Annotated[bool, Parameter(negative=(), help="Follow it live, as `ask` does.")] = False,
    json: Json = False,
) -> int:
    """Print a run's steps and answer."""
    gateway = Gateway()
    view = gateway.read(gateway.find_run(run))
    if follow:
        from dure.cli.follow import report

        return report(gateway, view, since=0, json=json)
    chosen = _whole_step(gateway, view, step) if step else None
    if save:
        _save(gateway, (chosen or view).files, save)
    elif json:
        print_json(chosen or view)
    elif chosen:
        say(chosen.error if chosen.output is None else chosen.output)
    else:
        _print_run(view)
    return Exit.OK


def _print_run(view: RunView) -> None:
    took = f" after {duration(view.ended_at - view.created_at)}" if view.ended_at else ""
    lines = {
        "Run": f"{view.id}, {view.status}{took}",
        "Request": one_line(view.request, 200),
        "Started": moment(view.created_at),
        "Conversation": one_line(view.conversation_id),
        "Trace": view.trace_id,
        "Tokens": f"{view.usage.tokens:,}" if view.usage and view.usage.tokens else "",
        "Files": ", ".join(one_line(file.name) for file in view.files),
    }
    say("\n".join(f"{label:<14}{value}" for label, value in lines.items() if value))
    if view.steps:
        say()
        print_table(["step", "agent", "status", "attempt", "result"], map(_row, view.steps))
    if answer := answer_of(view):
        say(f"\n{answer}")
    if view.status is not RunStatus.COMPLETED:
        say(f"\n{needs(view)}")


def _row(step: StepView) -> list[object]:
    result = one_line(step.error or step.summary or step.output, 120)
    return [step.id, step.owner or step.agent, step.status, step.attempt, result]


def _whole_step(gateway: Gateway, view: RunView, step_id: str) -> StepView:
    steps = {step.id: step for step in view.steps}
    if not (step := steps.get(step_id)):
        raise NotFound(f"Run {view.id} has no step {step_id!r}. {suggest(step_id, steps)}")
    if step.stored:
        return replace(step, output=decode(b"".join(gateway.download(step.stored)), object))
    return step


def _save(gateway: Gateway, files: tuple[FileRef, ...], folder: Path) -> None:
    from dure.sdk.task import local_name

    if not files:
        warn("There are no files to save.")
    for file in files:
        path = folder / local_name(file.name)
        if path.exists():
            raise Conflict(f"{path} exists already. Choose another folder, or one --step.")
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as target, ExitStack() as undo:
            undo.callback(path.unlink)
            target.writelines(gateway.download(file))
            undo.pop_all()
        say(str(path))
