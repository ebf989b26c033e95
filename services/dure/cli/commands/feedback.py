"""`dure feedback`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from dure.cli.gateway import Gateway
from dure.cli.options import Json, RunId
from dure.cli.output import print_json, say


def feedback(
    run: RunId,
    verdict: Annotated[Literal["good", "bad"], Parameter(help="How the result was.")],
    /,
    *,
    step: Annotated[str | None, Parameter(help="Rate only this step.")] = None,
    comment: Annotated[str, Parameter(help="Kept with the run.", show_default=False)] = "",
    json: Json = False,
) -> None:
    """Rate a run or one of its steps. Routing learns from it."""
    gateway = Gateway()
    good = verdict == "good"
    view = gateway.steer(gateway.find_run(run), "feedback", good=good, step=step, comment=comment)
    if json:
        print_json(view)
    else:
        say(f"Rated {f'step {step} of ' if step else ''}run {view.id} as {verdict}.")
