"""`dure dead-letters`."""

from cyclopts import App

from dure.cli.gateway import Gateway, segment
from dure.cli.options import Json
from dure.cli.output import moment, one_line, print_json, say
from dure.events.errors import Invalid
from dure.events.reports import DeadLetters

dead_letters = App(name="dead-letters")


@dead_letters.default
@dead_letters.command(name="list")
def list_letters(*, json: Json = False) -> None:
    """List the latest messages that could not be read or applied."""
    found = Gateway().get("/v1/dead-letters", DeadLetters)
    if json:
        print_json(found)
    elif not found.dead_letters:
        say("No dead letters.")
    else:
        for letter in found.dead_letters:
            say(f"{letter.id}  {moment(letter.at)}  {one_line(letter.subject)}")
            say(f"  {one_line(letter.reason)}\n  {one_line(letter.payload, 200)}")


@dead_letters.command
def resend(*letters: str, json: Json = False) -> None:
    """Publish dead letters again, by their ids. One that fails again is listed again."""
    _change("POST", "/resend", letters, "resent", json)


@dead_letters.command
def discard(*letters: str, json: Json = False) -> None:
    """Drop dead letters, by their ids."""
    _change("DELETE", "", letters, "discarded", json)


def _change(method: str, action: str, letters: tuple[str, ...], done: str, json: bool) -> None:
    if not letters:
        raise Invalid("Name at least one dead letter. `dure dead-letters list` shows their ids.")
    gateway = Gateway()
    for letter in letters:
        gateway.call(method, f"/v1/dead-letters/{segment(letter)}{action}", None)
        if not json:
            say(f"{done.capitalize()} {letter}.")
    if json:
        print_json({done: letters})
