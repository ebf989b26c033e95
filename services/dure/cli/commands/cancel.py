"""`dure cancel`."""

from typing import Annotated

from cyclopts import Parameter

from dure.cli.gateway import Gateway
from dure.cli.options import Json, RunId
from dure.cli.output import print_json, say


def cancel(
    run: RunId,
    /,
    *,
    reason: Annotated[str, Parameter(help="Kept with the run.", show_default=False)] = "",
    json: Json = False,
) -> None:
    """Stop a run. Working agents are told, and their partial output is kept."""
    gateway = Gateway()
    view = gateway.steer(gateway.find_run(run), "cancel", reason=reason)
    if json:
        print_json(view)
    else:
        say(f"Run {view.id} is {view.status}.")
