"""`dure orchestrate`."""

from typing import Annotated

from cyclopts import Parameter

from dure.cli import options
from dure.cli.follow import submit_and_report
from dure.cli.output import Exit, print_json, print_table
from dure.events.commands import Submission
from dure.events.errors import Invalid
from dure.events.patterns import PATTERNS, pipeline

AgentNames = Annotated[
    str | None, Parameter(help="Use only these agents. Separate the names with commas.")
]


def orchestrate(
    pattern: Annotated[str, Parameter(help="A pattern, a pipeline such as `a,b`, or `list`.")],
    /,
    *text: Annotated[str, Parameter(help="The task.")],
    agents: AgentNames = None,
    promote: Annotated[
        bool, Parameter(negative=(), help="Keep the results in long-term memory.")
    ] = False,
    files: options.Files = (),
    user: options.User = None,
    conversation: options.Conversation = None,
    detach: options.Detach = False,
    json: options.Json = False,
) -> int:
    """Have agents work on a task in a named pattern."""
    if pattern == "list":
        _list_patterns(json)
        return Exit.OK
    stages = pipeline(pattern)
    if not (task := " ".join(text).strip()):
        raise Invalid(f'Give the task too: dure orchestrate {",".join(stages)} "…"')
    submission = Submission(
        text=task,
        pattern=",".join(stages),
        agents=agent_names(agents),
        promote=promote,
        user=user,
        conversation_id=conversation,
    )
    return submit_and_report(submission, files, detach=detach, json=json)


def agent_names(typed: str | None) -> tuple[str, ...] | None:
    if typed is None:
        return None
    if names := tuple(name.strip() for name in typed.split(",") if name.strip()):
        return names
    raise Invalid("Name at least one agent: --agents a,b")


def _list_patterns(json: bool) -> None:
    if json:
        rows = [{"name": name, "description": text} for name, text in PATTERNS.items()]
        print_json({"patterns": rows})
    else:
        print_table(("pattern", "how it works"), PATTERNS.items())
