"""Sets a process up to be observed."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Final

from dure.settings import Settings
from dure.telemetry import health, logs, probes

_WITHOUT_WEB_SERVER: Final = ("classifier", "planner", "executor", "finalizer", "worker", "hub")


@asynccontextmanager
async def observe(settings: Settings, service: str, life: health.Life) -> AsyncIterator[None]:
    """Enter once a process. Where a gateway runs, it has the port and serves the probes."""
    async with AsyncExitStack() as stack:
        stack.enter_context(logs.logging_for(settings, service))
        if endpoint := traces_endpoint():
            from dure.telemetry.exporter import exporting

            await stack.enter_async_context(exporting(endpoint, settings.namespace))
        if settings.port is not None and service in _WITHOUT_WEB_SERVER:
            await stack.enter_async_context(probes.serving(settings.host, settings.port, life))
        yield


def traces_endpoint() -> str | None:
    env = os.environ
    if env.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if env.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    if exact := env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        return exact
    base = env.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    if not base and env.get("OTEL_TRACES_EXPORTER") == "otlp":
        base = "http://localhost:4318"
    return f"{base.rstrip('/')}/v1/traces" if base else None
