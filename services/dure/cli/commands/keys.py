"""`dure keys`."""

from cyclopts import App

from dure.cli.gateway import Gateway, segment
from dure.cli.options import Json
from dure.cli.output import moment, print_json, print_table, say, warn
from dure.events.reports import ApiKey, ApiKeys, IssuedKey, KeyRole

keys = App(name="keys")


@keys.command
def create(principal: str, /, *, role: KeyRole = "caller", json: Json = False) -> None:
    """Make a key and print its token, which is not shown again.

    Parameters
    ----------
    principal
        Who the key stands for. Keys of one principal share its runs, files and memory.
    role
        A caller reaches its own runs, an agent only the catalogue, an operator everything.
    """
    issued = Gateway().post("/v1/keys", IssuedKey, {"principal": principal, "role": role})
    if json:
        return print_json(issued)
    warn(f"Key {issued.key.id} for {principal} ({role}). Keep the token: it is not shown again.")
    if role == "caller":
        warn("It is for HTTP, A2A and MCP. For the bus, see --caller of `up` or `permissions`.")
    return say(issued.token)


@keys.command(name="list")
def list_keys(*, json: Json = False) -> None:
    """List the keys, revoked ones too."""
    found = Gateway().get("/v1/keys", ApiKeys)
    if json:
        print_json(found)
    elif not found.keys:
        say("No keys yet. `dure keys create NAME` makes one.")
    else:
        print_table(("id", "principal", "role", "created", "revoked"), map(_row, found.keys))


def _row(key: ApiKey) -> tuple[str, ...]:
    revoked = moment(key.revoked_at) if key.revoked_at else ""
    return key.id, key.principal, key.role, moment(key.created_at), revoked


@keys.command
def revoke(key: str, /, *, json: Json = False) -> None:
    """Revoke a key, and the console sessions that were opened with it.

    Parameters
    ----------
    key
        Its id, from `dure keys list`.
    """
    revoked: ApiKey = Gateway().call("DELETE", f"/v1/keys/{segment(key)}", ApiKey)
    if json:
        print_json(revoked)
    else:
        say(f"Revoked key {revoked.id} of {revoked.principal}.")
