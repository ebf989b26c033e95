"""`dure agents search`."""

from typing import Annotated, Final

from cyclopts import Parameter

from dure.cli.gateway import Gateway
from dure.cli.options import Json, User
from dure.cli.output import print_json, print_table, say, warn
from dure.events.hub import Found, Hit

_ADDENDS: Final = ("meaning", "keywords", "clause", "learned", "crowding", "turn")


def agents_search(
    *text: Annotated[str, Parameter(help="The request.", required=True)],
    limit: Annotated[int, Parameter(help="How many agents to show.")] = 5,
    fold: Annotated[bool, Parameter(help="Show agents that do one job as one row.")] = True,
    user: User = None,
    json: Json = False,
) -> None:
    """Find the agents that fit a request. The columns after the score add up to it."""
    call = {"text": " ".join(text), "limit": limit, "user": user, "diverse": fold}
    found = Gateway().post("/v1/agents/search", Found, call)
    if found.note:
        warn(found.note)
    if json:
        print_json(found)
    elif found.hits:
        parts = [part for part in _ADDENDS if any(hit.parts.get(part) for hit in found.hits)]
        rows = (_row(hit, parts) for hit in found.hits)
        print_table(("agent", "score", *parts, "description"), rows)
    else:
        say("No agent matches. `dure agents list` shows them all.")


def _row(hit: Hit, parts: list[str]) -> list[str]:
    remarks = [
        "" if hit.online else "[offline]",
        "[probe]" if "probe" in hit.parts else "",
        f"[twins: {', '.join(hit.twins)}]" if hit.twins else "",
    ]
    figures = [hit.score, *(hit.parts.get(part, 0.0) for part in parts)]
    return [
        hit.card.name,
        *map("{:.3f}".format, figures),
        " ".join([*remarks, hit.card.description]),
    ]
