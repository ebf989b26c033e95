"""`dure run`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dure.cli import options
from dure.cli.follow import submit_and_report
from dure.documents import read_document
from dure.events.commands import Submission
from dure.events.plans import Plan


def run(
    plan: Annotated[Path, Parameter(help="A plan in YAML or JSON.")],
    /,
    text: Annotated[str | None, Parameter(help="What `{{request}}` stands for.")] = None,
    *,
    files: options.Files = (),
    user: options.User = None,
    conversation: options.Conversation = None,
    id: options.SubmissionId = None,
    approve_plan: options.ApprovePlan = False,
    unattended: options.Unattended = False,
    detach: options.Detach = False,
    json: options.Json = False,
) -> int:
    """Run a plan file and print the answer."""
    submission = Submission(
        text=text,
        plan=read_document(plan, Plan),
        id=id,
        user=user,
        conversation_id=conversation,
        approve_plan=approve_plan,
        unattended=unattended,
    )
    return submit_and_report(submission, files, detach=detach, json=json)
