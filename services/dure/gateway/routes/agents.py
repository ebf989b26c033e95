"""The catalogue, the teams' boards and what routing has learned."""

from dure.events import hub
from dure.events.cards import AgentRecord
from dure.events.learning import Learned, LearningCall, RebuildLearning, ResetLearning, ShowLearning
from dure.events.reports import AgentList, Board
from dure.gateway.endpoints import Call, Routes
from dure.gateway.overviews import AgentFilter, read_agents, read_board

routes = Routes("Agents")


@routes.add("GET /v1/agents", role="agent")
async def list_agents(call: Call, query: AgentFilter) -> AgentList:
    """Lists agents by name, or those that fit `text`, with health, backlog and success rate."""
    return await read_agents(call.gateway, call.caller, query)


@routes.add("POST /v1/agents/search")
async def search_agents(call: Call, body: hub.SearchAgents) -> hub.Found:
    """Ranks the agents that fit a request, with the parts of each score and their twins."""
    found: hub.Found = await call.gateway.hub(call.caller, body, hub.Found)
    return found


@routes.add("POST /v1/agents", role="operator", status=201)
async def add_agent(call: Call, body: hub.AddAgent) -> AgentRecord:
    """Adds a card, with the definition from which workers host it. `dure agents add` makes both."""
    record: AgentRecord = await call.gateway.hub(call.caller, body, AgentRecord)
    return record


@routes.add("DELETE /v1/agents/{name:path}", role="operator")
async def remove_agent(call: Call, name: str) -> None:
    """Takes an agent out of the catalogue."""
    await call.gateway.hub(call.caller, hub.RemoveAgent(name), None)


@routes.add("GET /v1/teams/{team:path}/board")
async def show_board(call: Call, team: str) -> Board:
    """Lists the tasks of a team's latest runs."""
    return await read_board(call.gateway, call.caller, team)


async def _learning(call: Call, message: LearningCall) -> Learned:
    bus = call.gateway.bus
    return await bus.call(bus.subjects.learning(call.caller.speaker), message, Learned)


@routes.add("GET /v1/learning", role="operator")
async def show_learning(call: Call, query: ShowLearning) -> Learned:
    """Shows what routing has learned from outcomes."""
    return await _learning(call, query)


@routes.add("POST /v1/learning/reset", role="operator")
async def reset_learning(call: Call, body: ResetLearning) -> Learned:
    """Forgets what was learned about one agent, or about all."""
    return await _learning(call, body)


@routes.add("POST /v1/learning/rebuild", role="operator")
async def rebuild_learning(call: Call) -> Learned:
    """Learns again from the runs that are kept."""
    return await _learning(call, RebuildLearning())
