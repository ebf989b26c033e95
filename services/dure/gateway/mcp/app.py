"""Dure as an MCP server over streamable HTTP. It keeps no session, so any replica serves."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from mcp.server.mcpserver import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from starlette.types import ASGIApp

from dure.gateway.core import Gateway
from dure.gateway.mcp.tools import Tools

_INSTRUCTIONS = (
    "Dure runs a request on a team of agents. Call start_run with the request. "
    "While its status is planning or running, call get_run. When it has questions, put them to "
    "the user and pass their reply to answer_run. find_top_k_agents shows who could do a task."
)


@asynccontextmanager
async def open_app(gateway: Gateway) -> AsyncIterator[ASGIApp]:
    server = MCPServer("dure", instructions=_INSTRUCTIONS, version=version("dure"), log_level=None)
    tools = Tools(gateway)
    for tool in (tools.find_top_k_agents, tools.get_run):
        server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True))
    for steering in (tools.start_run, tools.answer_run, tools.cancel_run):
        server.add_tool(steering)
    app = server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        # Every request needs a bearer key, which a page that rebinds a name does not have.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    async with server.session_manager.run():
        yield app
