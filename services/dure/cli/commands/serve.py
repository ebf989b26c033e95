"""`dure serve`."""

from typing import Annotated

from cyclopts import Parameter

from dure.cli.options import AgentPaths, Port
from dure.cli.services import Service, run_process
from dure.events.errors import Invalid
from dure.settings import load_settings


def serve(
    name: Service,
    /,
    *,
    agents: AgentPaths = (),
    port: Port = None,
    host: Annotated[str | None, Parameter(help="The address to listen on.")] = None,
) -> None:
    """Run one service. Start any number of each, in any order. SIGTERM drains it.

    Parameters
    ----------
    name
        The service.
    port
        For the gateway, its HTTP port. For the others, a port for probes and metrics.
    """
    if agents and name != "worker":
        raise Invalid(f"Only a worker hosts agents. Leave out --agents for the {name}.")
    run_process(name, [name], load_settings(port=port, host=host), agents)
