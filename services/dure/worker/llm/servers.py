"""Tools from MCP servers. Each step has its own connections, so no session is shared by users."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, Final

import httpx2
import mcp
import mcp_types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from dure.events.base import as_text
from dure.events.errors import Invalid
from dure.llm import Tool
from dure.outbound import first_cause, reason_of, redacted
from dure.sdk import Fail, RetryLater
from dure.telemetry import spans
from dure.worker.llm.spec import ToolSource
from dure.worker.llm.tools import Disconnected, Invocation, NoAnswer, Usable, allowed, governed
from dure.worker.secrets import read_secret

_CONNECT_S: Final = 60.0
_PAGES_MAX: Final = 100
_REJECTED: Final = (mcp_types.INVALID_PARAMS, mcp_types.INVALID_REQUEST, mcp_types.METHOD_NOT_FOUND)
"""Errors that mean the tool was not run."""


@asynccontextmanager
async def mcp_tools(sources: list[ToolSource], folder: Path) -> AsyncIterator[list[Usable]]:
    """Connects to all at once. Each client lives in a task of its own, as it must be closed in
    the task that opened it and would wrap whatever is raised inside it."""
    servers = [_Server(source, folder) for source in sources]
    tasks = [asyncio.create_task(server.stay_connected()) for server in servers]
    try:
        yield [usable for server in servers for usable in await server.tools()]
    finally:
        for server, task in zip(servers, tasks, strict=True):
            server.closing.set()
            if not server.settled.is_set():
                task.cancel()
        if tasks:
            await asyncio.wait(tasks)


class _Server:
    def __init__(self, source: ToolSource, folder: Path) -> None:
        self._source = source
        self._folder = folder
        self._secrets = {name: read_secret(ref) for name, ref in source.secrets.items()}
        self._token = source.token and read_secret(source.token)
        self._listed: dict[str, mcp_types.Tool] = {}
        self._error: BaseException | None = None
        self._refused: int | None = None
        self.settled = asyncio.Event()
        self.closing = asyncio.Event()
        if isinstance(source.mcp, str):
            self._name = f"The MCP server at {source.mcp.partition('?')[0].rpartition('@')[2]}"
        else:
            self._name = f"The MCP server `{' '.join(source.mcp or ())}`"

    async def stay_connected(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                client = mcp.Client(await self._target(stack), validate_tool_results=False)
                self._client = await stack.enter_async_context(client)
                await self._list()
                self.settled.set()
                await self.closing.wait()
        except Exception as error:
            self._error = first_cause(error)
        finally:
            self.settled.set()

    async def _target(self, stack: AsyncExitStack) -> Any:
        if not isinstance(self._source.mcp, str):
            program, *arguments = self._source.mcp or ()
            env = self._source.env | self._secrets
            return mcp.StdioServerParameters(
                command=program, args=arguments, env=env, cwd=self._folder
            )
        http = httpx2.AsyncClient(
            headers=self._secrets
            | ({"Authorization": f"Bearer {self._token}"} if self._token else {}),
            timeout=httpx2.Timeout(_CONNECT_S, read=None),
            event_hooks={"response": [self._note_refusal]},
        )
        await stack.enter_async_context(http)
        return streamable_http_client(
            self._source.mcp, http_client=http, keep_open_on_network_error=True
        )

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The MCP client reports every HTTP error alike."""
        if response.request.method == "POST":
            self._refused = response.status_code if response.status_code in (401, 403) else None

    async def _list(self) -> None:
        cursor = None
        for _ in range(_PAGES_MAX):
            page = await self._client.list_tools(cursor=cursor)
            self._listed |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                return

    async def tools(self) -> list[Usable]:
        try:
            await asyncio.wait_for(self.settled.wait(), _CONNECT_S)
        except TimeoutError:
            raise RetryLater(f"{self._name} did not answer in {_CONNECT_S:g} s.") from None
        if self._error and self._refused:
            raise Fail(f"{self._name} answered {self._refused}. Check its `token` or `secrets`.")
        if self._error:
            kind = Fail if isinstance(self._error, OSError) else RetryLater
            raise kind(f"{self._name} is not available: {self._said(self._error)}")
        return [self._usable(name) for name in allowed(self._source, self._listed, self._name)]

    def _usable(self, name: str) -> Usable:
        listed = self._listed[name]
        tool = Tool(name, listed.description or "", {"properties": {}} | listed.input_schema)
        return governed(self._source, tool, partial(self._call, name))

    async def _call(self, name: str, call: Invocation) -> str:
        meta: Any = {"dure/idempotency-key": f"{call.task.idempotency_key}-{call.key}"}
        if traceparent := spans.current_traceparent():
            meta["traceparent"] = traceparent
        try:
            result = await self._client.call_tool(name, call.arguments, meta=meta)
        except Exception as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise RetryLater(f"{self._name} is not available: {self._said(error)}") from None
            if isinstance(error, MCPError) and error.code in _REJECTED:
                raise Invalid(self._said(error)) from None
            if isinstance(error, ConnectionClosedError):
                raise Disconnected(f"{self._name} closed the connection.") from None
            raise NoAnswer(f"{self._name} failed: {self._said(error)}") from None
        text = "\n".join(map(_block_text, result.content)) or as_text(result.structured_content)
        if result.is_error:
            raise Invalid(self._without_secrets(text))
        return self._without_secrets(text)

    def _said(self, error: BaseException) -> str:
        return self._without_secrets(reason_of(error))

    def _without_secrets(self, text: str) -> str:
        return redacted(text, [*self._secrets.values(), self._token or ""])


def _block_text(block: mcp_types.ContentBlock) -> str:
    if isinstance(block, mcp_types.TextContent):
        return block.text
    if isinstance(block, mcp_types.ResourceLink):
        return f"[{block.name}]({block.uri})"
    if isinstance(block, mcp_types.EmbeddedResource):
        return getattr(block.resource, "text", f"[Binary content at {block.resource.uri}.]")
    return f"[Content of type {block.mime_type}, which cannot be shown as text.]"
