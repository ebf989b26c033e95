"""The `dure` command: the table of commands."""

import sys
from typing import Final

from cyclopts import App, CycloptsError, Group, UnknownCommandError, UnknownOptionError

from dure.cli.failures import exit_code_of
from dure.events.errors import Invalid, suggest

COMMANDS: Final = {
    "Start": {
        "up": "Run every service on this machine.",
        "serve": "Run one service.",
    },
    "Submit": {
        "ask": "Make a request in plain language and print the answer.",
        "chat": "Hold a conversation.",
        "run": "Run a plan file and print the answer.",
        "orchestrate": "Have agents work on a task in a named pattern.",
        "plan": "Show the plan for a request without running it.",
    },
    "Inspect and steer": {
        "runs": "List runs, newest first.",
        "show": "Print a run's steps and answer.",
        "trace": "Draw where a run's time went.",
        "why": "Say what a run is waiting for.",
        "answer": "Answer a run's open question.",
        "cancel": "Stop a run.",
        "retry": "Open an ended run again, keeping finished work.",
        "resolve": "Settle a step whose outcome is unknown.",
        "board": "Show a team's task board.",
        "memory": "List and change remembered facts.",
    },
    "Agents": {
        "agents": "List, search, add, remove and create agents.",
        "feedback": "Rate a run or a step.",
        "learning": "Inspect what routing has learned.",
        "eval": "Score search, planning or intent on labelled examples.",
    },
    "Operate": {
        "doctor": "Check the bus, store, model and agents.",
        "keys": "Issue, list and revoke API keys.",
        "permissions": "Write NATS permissions for each role.",
        "provision": "Create the streams and consumers.",
        "migrate": "Bring the store's tables up to date.",
        "dead-letters": "Read and resend messages that could not be applied.",
        "replay": "Rebuild the derived tables from the journal.",
        "backup": "Copy the store while it runs.",
        "prune": "Delete runs and files that are past retention.",
        "erase": "Remove one person's data.",
        "schemas": "Write the JSON Schemas and API documents.",
    },
}
"""By section of the help. `dead-letters` is `dead_letters` in `commands/dead_letters.py`."""


def build_app() -> App:
    app = App(
        name="dure",
        help="Runs requests on many agents, durably. Start with `dure up`.",
        version=_version,
        result_action="return_value",
    )
    for order, (section, commands) in enumerate(COMMANDS.items()):
        group = Group(section, sort_key=order)
        for place, (name, summary) in enumerate(commands.items()):
            module = name.replace("-", "_")
            target = f"dure.cli.commands.{module}:{'eval_' if name == 'eval' else module}"
            app.command(target, name=name, help=summary, group=group, sort_key=place)
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("dure")


def main() -> None:
    sys.exit(exit_code_of(lambda: dispatch(sys.argv[1:])))


def dispatch(arguments: list[str]) -> object:
    try:
        return build_app()(arguments, exit_on_error=False, print_error=False)
    except UnknownCommandError as error:
        # Its own message would import every command, which the base install cannot.
        typed = (error.unused_tokens or [""])[0]
        known = [name for name in error.app or () if not name.startswith("-")]
        raise Invalid(f"There is no command {typed!r}. {suggest(typed, known)}") from None
    except UnknownOptionError as error:
        is_text = " " in (error.token.keyword or error.token.value)
        advice = " Put -- before text that starts with '-'." if is_text else ""
        raise Invalid(f"{error}{advice}") from None
    except CycloptsError as error:
        raise Invalid(str(error)) from None
