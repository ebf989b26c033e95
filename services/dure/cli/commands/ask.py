"""`dure ask`."""

import sys
from typing import Annotated

from cyclopts import Parameter

from dure.cli import options
from dure.cli.follow import submit_and_report
from dure.events.commands import Submission
from dure.events.errors import Invalid


def ask(
    *text: Annotated[str, Parameter(help="The request. `-` reads it from standard input.")],
    files: options.Files = (),
    user: options.User = None,
    conversation: options.Conversation = None,
    id: options.SubmissionId = None,
    approve_plan: options.ApprovePlan = False,
    unattended: options.Unattended = False,
    detach: options.Detach = False,
    json: options.Json = False,
) -> int:
    """Make a request in plain language and print the answer."""
    request = " ".join(text)
    if request == "-":
        request = sys.stdin.buffer.read().decode("utf-8-sig", "replace").strip()
    if not request.strip():
        raise Invalid('Say what you want done: dure ask "Review the repository at ."')
    submission = Submission(
        text=request,
        id=id,
        user=user,
        conversation_id=conversation,
        approve_plan=approve_plan,
        unattended=unattended,
    )
    return submit_and_report(submission, files, detach=detach, json=json)
