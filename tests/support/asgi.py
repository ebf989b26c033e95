"""Serves an ASGI application on a free port, in the test's own event loop."""

import asyncio
from contextlib import asynccontextmanager, nullcontext

import uvicorn

from tests.support.servers import free_port
from tests.support.waiting import until


@asynccontextmanager
async def serving(make_app, port=None, lifespan="off"):
    """Yields the app that `make_app(url)` gives, with its address as `app.url`."""
    port = port or free_port()
    url = f"http://127.0.0.1:{port}"
    app = make_app(url)
    app.url = url
    options = {"log_config": None, "lifespan": lifespan, "timeout_graceful_shutdown": 0.01}
    server = uvicorn.Server(uvicorn.Config(app, port=port, **options))
    server.capture_signals = nullcontext
    running = asyncio.create_task(server.serve())
    try:
        await until(lambda: server.started)
        yield app
    finally:
        server.should_exit = True
        await running
