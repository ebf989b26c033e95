"""`dure agents remove`."""

from unicodedata import normalize

from dure.cli.gateway import Gateway, segment
from dure.cli.options import Json
from dure.cli.output import one_line, print_json, say, warn


def agents_remove(name: str, *, json: Json = False) -> None:
    """Take an agent out of the catalogue. Its running steps go on to their end.

    One that is in a worker's files comes back when that worker restarts, so delete its file too.
    """
    name = normalize("NFC", name)
    Gateway().call("DELETE", f"/v1/agents/{segment(name)}", None)
    if json:
        print_json({"removed": name})
    else:
        say(f"Removed {one_line(name)}.")
        warn("If a worker has it in a file, it comes back when that worker restarts.")
