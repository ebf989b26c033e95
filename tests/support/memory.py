"""An MCP server that holds remembered facts, on the official SDK."""

from collections import defaultdict
from contextlib import asynccontextmanager

from mcp.server.mcpserver import MCPServer

from tests.support.asgi import serving


@asynccontextmanager
async def memory_server(before_recall=None):
    """Yields its URL, and its facts by principal and user."""
    facts, server = defaultdict(list), MCPServer("memory")

    @server.tool()
    async def recall(principal: str, user: str) -> list[str]:
        if before_recall:
            await before_recall(user)
        return facts[principal, user]

    @server.tool()
    def remember(principal: str, user: str, text: str) -> None:
        if text not in facts[principal, user]:
            facts[principal, user].append(text)

    @server.tool()
    def forget(principal: str, user: str, text: str | None = None) -> None:
        facts[principal, user] = [f for f in facts[principal, user] if text not in (None, f)]

    app = server.streamable_http_app(stateless_http=True, json_response=True)
    async with serving(lambda _: app, lifespan="on"):
        yield f"{app.url}/mcp", facts
