"""`dure why`."""

from dure.cli.gateway import Gateway
from dure.cli.options import Json, RunId
from dure.cli.outcome import needs
from dure.cli.output import print_json, say


def why(run: RunId, /, *, json: Json = False) -> None:
    """Say what a run is waiting for, and which command moves it on."""
    gateway = Gateway()
    view = gateway.read(gateway.find_run(run))
    if json:
        keys = ("id", "status", "waiting", "error", "questions")
        unknown = [step.id for step in view.steps if step.unknown]
        print_json({key: getattr(view, key) for key in keys} | {"unknown": unknown})
    else:
        say(needs(view))
