"""`dure board`."""

from typing import Annotated

from cyclopts import Parameter

from dure.cli.gateway import Gateway, segment
from dure.cli.options import Json
from dure.cli.output import one_line, print_json, print_table, say
from dure.events.reports import Board

_SUBJECT_CELLS = 40
_RESULT_CELLS = 80


def board(
    team: Annotated[str, Parameter(help="The `team` that the agents declare.")],
    /,
    *,
    json: Json = False,
) -> None:
    """Show a team's task board."""
    found = Gateway().get(f"/v1/teams/{segment(team)}/board", Board)
    if json:
        print_json(found)
        return
    say(one_line(f"{found.team}: lead {found.lead or '-'}; members {', '.join(found.members)}"))
    rows = [
        (
            task.run[:8],
            task.step,
            one_line(task.subject, _SUBJECT_CELLS),
            task.assignee or "-",
            task.status.value,
            ", ".join(task.blocked_by) or "-",
            one_line(task.result, _RESULT_CELLS),
        )
        for task in found.tasks
    ]
    if rows:
        print_table(("run", "task", "subject", "assignee", "status", "blocked by", "result"), rows)
    else:
        say("The board has no tasks.")
