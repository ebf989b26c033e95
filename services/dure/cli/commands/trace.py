"""`dure trace`."""

from typing import Annotated

from cyclopts import Parameter
from rich.console import Console

from dure.cli.gateway import Gateway, run_path
from dure.cli.options import Json, RunId
from dure.cli.output import print_json, print_table
from dure.cli.waterfall import waterfall
from dure.events.errors import NotFound, suggest
from dure.events.phrasing import duration
from dure.events.reports import Timeline


def trace(
    run: RunId,
    /,
    *,
    step: Annotated[str | None, Parameter(help="List what happened to this step.")] = None,
    json: Json = False,
) -> None:
    """Draw where a run's time went."""
    gateway = Gateway()
    timeline = gateway.get(run_path(gateway.find_run(run), "timeline"), Timeline)
    steps = {each.id: each for each in timeline.steps}
    if step is not None and step not in steps:
        raise NotFound(f"Run {timeline.run} has no step {step!r}. {suggest(step, steps)}")
    if json:
        print_json(timeline if step is None else steps[step])
    elif step is not None:
        rows = [
            [f"+{duration(entry.at - timeline.started_at)}", entry.attempt, entry.type, entry.text]
            for entry in steps[step].entries
        ]
        print_table(["at", "attempt", "fact", "detail"], rows)
    else:
        console = Console()
        console.print(waterfall(timeline, console.width))
