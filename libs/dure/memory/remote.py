"""Calls the `recall`, `remember` and `forget` tools of an MCP server."""

import asyncio
from dataclasses import dataclass
from typing import Any, Final

import httpx2
import mcp
import mcp_types
import msgspec
from mcp.client.streamable_http import streamable_http_client

from dure.events.errors import Unavailable
from dure.events.values import excerpt
from dure.outbound import reason_of, redacted

_PATIENCE_S: Final = 5.0


@dataclass(frozen=True)
class RemoteMemory:
    """Each method returns all of the user's facts, oldest first, or raises `Unavailable`.

    Every call has its own connection, so no session is shared by users and none goes stale.
    """

    url: str
    key: str | None = None

    async def recall(self, principal: str, user: str | None) -> list[str]:
        return await self._after(None, principal, user)

    async def remember(self, principal: str, user: str | None, text: str) -> list[str]:
        return await self._after("remember", principal, user, text=text)

    async def forget(self, principal: str, user: str | None, text: str | None) -> list[str]:
        """Without `text`, forgets everything."""
        return await self._after(
            "forget", principal, user, **({} if text is None else {"text": text})
        )

    async def _after(
        self, change: str | None, principal: str, user: str | None, **arguments: str
    ) -> list[str]:
        owner = {"principal": principal, "user": user or ""}
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            async with (
                asyncio.timeout(_PATIENCE_S),
                httpx2.AsyncClient(headers=headers) as http,
                mcp.Client(
                    streamable_http_client(self.url, http_client=http), validate_tool_results=False
                ) as client,
            ):
                if change:
                    await _call(client, change, owner | arguments)
                return _facts(await _call(client, "recall", owner))
        except Exception as error:  # The MCP client has no narrower base class.
            reason = excerpt(redacted(reason_of(error), [self.key or ""]))
            raise Unavailable(
                f"The memory server failed ({reason}). Check memory_url and memory_key.",
                code="memory_unavailable",
            ) from error


async def _call(
    client: mcp.Client, tool: str, arguments: dict[str, Any]
) -> mcp_types.CallToolResult:
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise ValueError(f"{tool}: {' '.join(_texts(result))}")
    return result


def _facts(result: mcp_types.CallToolResult) -> list[str]:
    """A list of strings as structured content, or else one text block for each fact."""
    if isinstance(result.structured_content, dict) and "result" in result.structured_content:
        return msgspec.convert(result.structured_content["result"], list[str])
    return _texts(result)


def _texts(result: mcp_types.CallToolResult) -> list[str]:
    return [block.text for block in result.content if isinstance(block, mcp_types.TextContent)]
