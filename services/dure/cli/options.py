"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from dure.events.errors import Invalid


def _exist(_: object, paths: tuple[Path, ...]) -> None:
    for path in paths:
        if not path.exists():
            raise Invalid(f"--agents: there is no {path}. `dure agents new NAME` writes an agent.")


def _are_files(_: object, paths: tuple[Path, ...]) -> None:
    for path in paths:
        if path.is_dir() or not path.exists():
            raise Invalid(f"--file: {path} {'is a folder' if path.is_dir() else 'does not exist'}.")


Flag = Annotated[bool, Parameter(negative=())]
Several = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]
Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print the result as JSON.")]
AgentPaths = Annotated[
    tuple[Path, ...],
    Parameter(
        negative=(),
        show_default=False,
        validator=_exist,
        help="A file or folder of .py modules, .yaml definitions and .json A2A cards. Repeatable.",
    ),
]
Port = Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=65_535))]
RunId = Annotated[str, Parameter(help="The run's id, the start of a recent one, or `last`.")]
Files = Annotated[
    tuple[Path, ...],
    Parameter(
        name="--file",
        negative=(),
        show_default=False,
        validator=_are_files,
        help="A file to attach. Repeatable.",
    ),
]
Detach = Annotated[bool, Parameter(negative=(), help="Print the run's id and do not wait.")]
User = Annotated[str | None, Parameter(help="The end user it is for.")]
Conversation = Annotated[str | None, Parameter(help="The conversation it belongs to.")]
SubmissionId = Annotated[str | None, Parameter(help="Sending one id twice gives one run.")]
Unattended = Annotated[bool, Parameter(negative=(), help="Fail at a question; do not wait.")]
ApprovePlan = Annotated[bool, Parameter(negative=(), help="Ask before the plan starts.")]
