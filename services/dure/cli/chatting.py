"""One conversation at the terminal: its messages and its slash commands."""

import os
import re
import secrets
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Final, Literal

from dure.cli.dispatches import Dispatches
from dure.cli.follow import follow
from dure.cli.gateway import Gateway, segment
from dure.cli.outcome import print_outcome
from dure.cli.output import one_line, print_table, say, warn
from dure.cli.questions import describe
from dure.cli.remembering import Remembered, print_facts
from dure.events.commands import Submission
from dure.events.errors import Invalid, suggest
from dure.events.patterns import PATTERNS, pipeline
from dure.events.reports import Messages
from dure.events.values import FileRef
from dure.events.views import RunView

_COMMAND: Final = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
"""So a message may begin with a path such as /etc/hosts."""
_HELP: Final = {
    "attach": ("PATH", "Send a file with the next message."),
    "orchestrate": ("PATTERN TEXT", "Have agents work in a pattern. Alone, list the patterns."),
    "remember": ("FACT", "Keep a fact for all later runs."),
    "forget": ("FACT", "Drop a fact, named by its number or a part of it."),
    "memory": ("", "List the remembered facts."),
    "wait": ("", "Rejoin the last run that has not ended."),
    "cancel": ("", "Stop the last run that has not ended."),
    "new": ("", "Start another conversation."),
    "help": ("", "Show this list."),
    "quit": ("", "Leave. Runs go on, and questions stay open."),
}


class Chat:
    def __init__(
        self,
        gateway: Gateway,
        conversation: str | None,
        user: str | None,
        approve_plan: bool,
        when_busy: Literal["queue", "reject", "interrupt"],
    ) -> None:
        self._gateway, self._user = gateway, user
        self._conversation = conversation or secrets.token_hex(6)
        self._approve_plan, self._when_busy = approve_plan, when_busy
        self._attached: list[FileRef] = []
        facts = Remembered(gateway, user)
        self._commands: dict[str, Callable[[str], object]] = {
            "attach": self.attach,
            "orchestrate": self._orchestrate,
            "remember": lambda text: print_facts(facts.remember(text)),
            "forget": lambda text: print_facts(facts.forget(text)),
            "memory": lambda _: print_facts(facts.recall()),
            "wait": lambda _: self._follow(self._last_open()),
            "cancel": self._cancel,
            "new": self._start_anew,
            "help": _print_help,
        }

    def open(self) -> None:
        """Shows the questions that are still open from before."""
        waiting = self._open_runs()
        warn(f"Conversation {self._conversation}. /help lists the commands.")
        for view in waiting:
            _print_questions(view)

    def close(self) -> None:
        user = f" --user {shlex.quote(self._user)}" if self._user else ""
        warn(f"Go on with: dure chat --conversation {shlex.quote(self._conversation)}{user}")

    def take(self, line: str) -> bool:
        """Acts on one line. False ends the chat."""
        line = line.strip()
        if not (command := _COMMAND.fullmatch(line)):
            if line:
                self._send(line)
            return True
        name = command[1].lower()
        if name in ("quit", "exit"):
            return False
        if name not in self._commands:
            raise Invalid(f"There is no command /{name}. {suggest(name, _HELP)}")
        self._commands[name](command[2] or "")
        return True

    def attach(self, typed: str) -> None:
        path = _file_named(typed)
        self._attached.append(self._gateway.upload(path, self._user))
        warn(f"{one_line(path.name)} goes with your next message.")

    def _send(self, text: str, pattern: str | None = None) -> None:
        submission = Submission(
            text=text,
            user=self._user,
            conversation_id=self._conversation,
            files=tuple(file.id for file in self._attached),
            pattern=pattern,
            when_busy=self._when_busy,
            approve_plan=self._approve_plan,
        )
        view = self._gateway.submit(submission)
        self._attached.clear()
        self._follow(view, since=0)

    def _follow(self, view: RunView, since: int | None = None) -> None:
        since = view.seq if since is None else since
        view = follow(self._gateway, view, since=since, until_asked=True, on_event=Dispatches().see)
        if view.questions:
            _print_questions(view)
        else:
            print_outcome(view)
        say()

    def _orchestrate(self, typed: str) -> None:
        pattern, text = [*typed.split(maxsplit=1), "", ""][:2]
        if pattern in ("", "list"):
            print_table(("pattern", "how it works"), PATTERNS.items())
            return
        pipeline(pattern)
        if not text:
            raise Invalid(f"Say what to work on: /orchestrate {pattern} TEXT")
        self._send(text, pattern)

    def _open_runs(self) -> list[RunView]:
        path = f"/v1/conversations/{segment(self._conversation)}/messages"
        runs = self._gateway.get(path, Messages, user=self._user).runs
        return [view for view in runs if not view.status.ended]

    def _last_open(self) -> RunView:
        if runs := self._open_runs():
            return runs[-1]
        raise Invalid("Every run of this conversation has ended.")

    def _cancel(self, _: str) -> None:
        view = self._gateway.steer(self._last_open().id, "cancel")
        say(f"Canceled: {one_line(view.request, 80)}")

    def _start_anew(self, _: str) -> None:
        self.close()
        self._conversation = secrets.token_hex(6)
        self.open()


def _print_questions(view: RunView) -> None:
    for question in view.questions:
        say(describe(question))


def _print_help(_: str) -> None:
    rows = [(f"/{name} {argument}", does) for name, (argument, does) in _HELP.items()]
    print_table(("command", "does"), rows)


def _file_named(typed: str) -> Path:
    """A terminal quotes or escapes the path of a file that is dragged onto it."""
    for name in (typed, typed.strip("'\""), typed.replace("\\ ", " ")):
        if os.path.isfile(path := os.path.expanduser(name)) and os.access(path, os.R_OK):
            return Path(path)
    raise Invalid(f"{typed!r} is no readable file. Type: /attach PATH")
