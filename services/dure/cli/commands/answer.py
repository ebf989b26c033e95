"""`dure answer`."""

from typing import Annotated

from cyclopts import Parameter

from dure.cli.follow import report
from dure.cli.gateway import Gateway
from dure.cli.options import Detach, Files, Json, RunId
from dure.events.errors import Invalid


def answer(
    run: RunId,
    /,
    *text: Annotated[str, Parameter(help="The answer in your own words.")],
    values: Annotated[
        tuple[str, ...],
        Parameter(name="--set", negative=(), show_default=False, help="FIELD=VALUE. Repeatable."),
    ] = (),
    question: Annotated[str | None, Parameter(help="Its id, if several are open.")] = None,
    files: Files = (),
    detach: Detach = False,
    json: Json = False,
) -> int:
    """Answer a run's open question, and follow the run from there."""
    if bool(text) == bool(values) or not all("=" in pair for pair in values):
        raise Invalid("Give the answer either as text or as --set FIELD=VALUE.")
    gateway = Gateway()
    before = gateway.read(gateway.find_run(run))
    view = gateway.steer(
        before.id,
        "answers",
        question_id=question,
        text=" ".join(text) or None,
        values=dict(pair.split("=", 1) for pair in values) or None,
        files=[gateway.upload(path, before.user).id for path in files],
    )
    return report(gateway, view, since=before.seq, detach=detach, json=json)
