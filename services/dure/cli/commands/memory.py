"""`dure memory`."""

from typing import Annotated

from cyclopts import App, Parameter

from dure.cli import options
from dure.cli.gateway import Gateway
from dure.cli.output import print_json
from dure.cli.remembering import Remembered, print_facts
from dure.events.errors import Invalid
from dure.events.reports import Memory

memory = App(name="memory", help="List and change the facts that agents are told about a user.")


@memory.default
@memory.command(name="list")
def list_(*, user: options.User = None, json: options.Json = False) -> None:
    """List the remembered facts, oldest first."""
    _print(Remembered(Gateway(), user).recall(), json)


@memory.command
def remember(
    *text: Annotated[str, Parameter(help="The fact.")],
    user: options.User = None,
    json: options.Json = False,
) -> None:
    """Keep a fact for all later runs."""
    _print(Remembered(Gateway(), user).remember(" ".join(text)), json)


@memory.command
def forget(
    *text: Annotated[str, Parameter(help="The fact, a part of it, or its number in the list.")],
    all: Annotated[bool, Parameter(negative=(), help="Forget every fact.")] = False,
    user: options.User = None,
    json: options.Json = False,
) -> None:
    """Drop one fact, or all."""
    if all == bool(text):
        raise Invalid("Name one fact to forget, or give --all.")
    facts = Remembered(Gateway(), user)
    _print(facts.forget_all() if all else facts.forget(" ".join(text)), json)


def _print(facts: Memory, json: bool) -> None:
    print_json(facts) if json else print_facts(facts)
