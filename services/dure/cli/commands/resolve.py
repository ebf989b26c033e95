"""`dure resolve`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from dure.cli.follow import report
from dure.cli.gateway import Gateway
from dure.cli.options import Detach, Json, RunId
from dure.events.errors import Invalid


def resolve(
    run: RunId,
    step: Annotated[str, Parameter(help="The step whose outcome is unknown.")],
    choice: Annotated[
        Literal["retry", "done", "skip"],
        Parameter(help="Run it again, count it as done, or go on without it."),
    ],
    /,
    *,
    output: Annotated[str | None, Parameter(help="With `done`: the step's output.")] = None,
    detach: Detach = False,
    json: Json = False,
) -> int:
    """Settle a step whose outcome is unknown. For operators."""
    if output is not None and choice != "done":
        raise Invalid("--output goes with `done` only.")
    gateway = Gateway()
    before = gateway.read(gateway.find_run(run))
    view = gateway.steer(before.id, "resolve", step=step, choice=choice, output=output)
    return report(gateway, view, since=before.seq, detach=detach, json=json)
