"""`/healthz`, `/readyz` and `/metrics` for the services that have no web server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import Final

from dure.events.base import encode
from dure.settings import ConfigError
from dure.telemetry import health, metrics

REQUEST_TIMEOUT_S: Final = 10.0
JSON: Final = "application/json"


async def answer(path: str, life: health.Life) -> tuple[HTTPStatus, str, bytes]:
    """The status, media type and body for a probe's path."""
    match path:
        case "/healthz":
            return HTTPStatus.OK, JSON, encode({"status": "alive"})
        case "/readyz":
            if found := await health.problems(life):
                body = encode({"status": "not ready", "problems": found})
                return HTTPStatus.SERVICE_UNAVAILABLE, JSON, body
            return HTTPStatus.OK, JSON, encode({"status": "ready"})
        case "/metrics":
            return HTTPStatus.OK, metrics.CONTENT_TYPE, await metrics.render()
    return HTTPStatus.NOT_FOUND, JSON, encode({"detail": "Use /healthz, /readyz or /metrics."})


@asynccontextmanager
async def serving(host: str, port: int, life: health.Life) -> AsyncIterator[None]:
    try:
        server = await asyncio.start_server(partial(_respond, life), host, port)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on {host}:{port}: {error}. Set another port.") from None
    try:
        yield
    finally:
        server.close()


async def _respond(
    life: health.Life, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
        async with asyncio.timeout(REQUEST_TIMEOUT_S):
            method, target, _ = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)
            status, media_type, body = await answer(target.decode().partition("?")[0], life)
            head = (
                f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {media_type}\r\n"
                f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            )
            writer.write(head.encode() + (b"" if method == b"HEAD" else body))
            await writer.drain()
    writer.close()
