"""An MCP server that holds remembered facts, on the official SDK."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

import uvicorn
from mcp.server.mcpserver import MCPServer

from tests.support.servers import free_port
from tests.support.waiting import until


@asynccontextmanager
async def memory_server():
    """Yields its URL, and its facts by principal and user."""
    facts, server = defaultdict(list), MCPServer("memory")

    @server.tool()
    def recall(principal: str, user: str) -> list[str]:
        return facts[principal, user]

    @server.tool()
    def remember(principal: str, user: str, text: str) -> None:
        if text not in facts[principal, user]:
            facts[principal, user].append(text)

    @server.tool()
    def forget(principal: str, user: str, text: str | None = None) -> None:
        facts[principal, user] = [f for f in facts[principal, user] if text not in (None, f)]

    port, app = free_port(), server.streamable_http_app(stateless_http=True, json_response=True)
    http = uvicorn.Server(uvicorn.Config(app, port=port, log_config=None))
    serving = asyncio.create_task(http.serve())
    try:
        await until(lambda: http.started)
        yield f"http://127.0.0.1:{port}/mcp", facts
    finally:
        http.should_exit = True
        await serving
