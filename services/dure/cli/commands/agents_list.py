"""`dure agents list`."""

from dure.cli.gateway import Gateway
from dure.cli.options import Json
from dure.cli.output import print_json, print_table, say
from dure.events.reports import AgentList, AgentStatus


def agents_list(*, json: Json = False) -> None:
    """List the agents you may use, with their backlog and recent success rate."""
    gateway = Gateway()
    agents: list[AgentStatus] = []
    while True:
        page = gateway.get("/v1/agents", AgentList, skip=len(agents))
        agents += page.agents
        if not page.agents or len(agents) >= page.total:
            break
    if json:
        print_json(AgentList(tuple(agents), len(agents)))
    elif agents:
        headers = ("name", "status", "kind", "backlog", "success", "description")
        print_table(headers, map(_row, agents))
    else:
        say("There are no agents. Start some with `dure up --agents PATH`, or `dure agents add`.")


def _row(agent: AgentStatus) -> tuple[object, ...]:
    status = "online" if agent.online else "offline"
    success = "-" if agent.success_rate is None else f"{agent.success_rate:.0%}"
    return agent.name, status, agent.card.kind, agent.backlog, success, agent.description
