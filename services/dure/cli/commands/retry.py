"""`dure retry`."""

from typing import Annotated

from cyclopts import Parameter

from dure.cli.follow import report
from dure.cli.gateway import Gateway
from dure.cli.options import Detach, Json, RunId


def retry(
    run: RunId,
    /,
    *,
    from_step: Annotated[
        str | None, Parameter(name="--from", help="Do this step and those after it again.")
    ] = None,
    detach: Detach = False,
    json: Json = False,
) -> int:
    """Open an ended run again, keeping finished work."""
    gateway = Gateway()
    before = gateway.read(gateway.find_run(run))
    view = gateway.steer(before.id, "retry", from_step=from_step)
    return report(gateway, view, since=before.seq, detach=detach, json=json)
