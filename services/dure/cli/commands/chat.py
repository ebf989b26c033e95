"""`dure chat`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Literal

from cyclopts import Parameter

from dure.cli import options
from dure.cli.chatting import Chat
from dure.cli.gateway import Gateway
from dure.cli.output import Exit, warn
from dure.cli.questions import at_a_terminal
from dure.events.errors import DureError


def chat(
    *,
    conversation: Annotated[str | None, Parameter(help="A conversation to go on with.")] = None,
    user: options.User = None,
    files: options.Files = (),
    approve_plan: options.ApprovePlan = False,
    when_busy: Annotated[
        Literal["queue", "reject", "interrupt"],
        Parameter(help="What a message does while an earlier one is still running."),
    ] = "queue",
) -> int:
    """Hold a conversation. Each line is a message; /help lists the commands."""
    session = Chat(Gateway(), conversation, user, approve_plan, when_busy)
    session.open()
    for path in files:
        session.attach(str(path))
    interactive, failed = at_a_terminal(), False
    for line in _typed() if interactive else _piped():
        try:
            if not session.take(line):
                break
        except DureError as error:
            warn(str(error))
            failed = True
        except KeyboardInterrupt:
            if not interactive:
                raise
            warn("\nThe run goes on. /wait rejoins it; /cancel stops it.")
    session.close()
    return Exit.FAILED if failed and not interactive else Exit.OK


def _typed() -> Iterator[str]:
    with suppress(ImportError):
        import_module("readline")  # Gives `input` line editing and history.
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            yield input("> ")
    warn("")


def _piped() -> Iterator[str]:
    return (line.decode("utf-8-sig", "replace") for line in sys.stdin.buffer)
