"""`dure why`."""

from typing import Final

from dure.cli.gateway import Gateway, run_path
from dure.cli.options import Json, RunId
from dure.cli.outcome import Work, needs
from dure.cli.output import one_line, print_json, say
from dure.events.reports import Timeline
from dure.events.views import RunStatus, RunView, Status

_LISTED: Final = 20


def why(run: RunId, /, *, json: Json = False) -> None:
    """Say what a run is waiting for, and which command moves it on."""
    gateway = Gateway()
    view = gateway.read(gateway.find_run(run))
    work = _work_in_doubt(gateway, view)
    if json:
        keys = ("id", "status", "waiting", "error", "questions")
        unknown = [step.id for step in view.steps if step.unknown]
        given = {step: one._asdict() for step, one in work.items()}
        print_json({key: getattr(view, key) for key in keys} | {"unknown": unknown, "given": given})
    else:
        say("\n".join([needs(view, work), *_left_out(gateway, view)]))


def _work_in_doubt(gateway: Gateway, view: RunView) -> dict[str, Work]:
    if not any(step.unknown for step in view.steps):
        return {}
    from dure.cli.unknown import work_in_doubt  # It is slow to import, and seldom needed.

    return work_in_doubt(gateway, view)


def _left_out(gateway: Gateway, view: RunView) -> list[str]:
    """A run completes without its skipped steps. Only the timeline has each one's reason."""
    skipped = [step.id for step in view.steps if step.status is Status.SKIPPED]
    if view.status is not RunStatus.COMPLETED or not skipped:
        return []
    steps = gateway.get(run_path(view.id, "timeline"), Timeline).steps
    said = {s.id: e.text for s in steps for e in s.entries if e.type == "step.skipped"}
    lines = [one_line(f"{name}: {said.get(name, 'Skipped.')}", 200) for name in skipped[:_LISTED]]
    more = [f"{len(skipped) - _LISTED:,} more were skipped."] if len(skipped) > _LISTED else []
    return [f"  {line}" for line in lines + more]
