"""`dure up`."""

from importlib.util import find_spec
from typing import Annotated

from cyclopts import Parameter

from dure.cli.local.deployment import run_locally
from dure.cli.options import AgentPaths, Port, Several


def up(
    *,
    agents: AgentPaths = (),
    port: Annotated[Port, Parameter(help="The gateway's. Default: 8420, or a free one.")] = None,
    caller: Annotated[
        Several,
        Parameter(help="A service that gets a login to the bus, in callers.json. Repeatable."),
    ] = (),
) -> int:
    """Run every service on this machine until Ctrl-C.

    It starts its own nats-server and keeps a SQLite store in DURE_DATA, unless DURE_NATS_URL or
    DURE_DATABASE_URL is set. The other commands find it through DURE_DATA.
    """
    for name in ("uvloop", "sqlalchemy"):  # Only its children import them.
        if not find_spec(name):
            raise ModuleNotFoundError(name=name)
    return run_locally(agents, port, caller)
