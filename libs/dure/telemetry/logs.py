"""Log lines on standard error, with the run and the trace they belong to.

Inside an attempt the ids are known. Elsewhere, pass `extra={"run": id}`; any extra is kept.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Final

from dure.events.base import encode
from dure.settings import Settings
from dure.telemetry import ids, spans

_STANDARD: Final = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_TALKATIVE: Final = (
    "a2a", "aiosqlite", "alembic", "asyncio", "bm25s", "httpcore", "httpcore2", "httpx", "httpx2",
    "huggingface_hub", "mcp", "openai", "sqlalchemy", "sse_starlette", "uvicorn",
)  # fmt: skip
"""Below warnings, these libraries log addresses and message bodies."""
_CONTROLS: Final = {c: f"\\x{c:02x}" for c in (*range(10), *range(11, 32), *range(127, 160))}


def _context(record: logging.LogRecord) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if (around := spans.current.get()) and (outer := around.outer):
        if isinstance(outer, spans.Attempt):
            asked = outer.request
            fields = {"run": asked.run, "step": asked.step, "attempt": asked.attempt}
        if trace := ids.parse(outer.traceparent):
            fields["trace_id"] = trace.trace_id
    for name, value in vars(record).items():
        if name not in _STANDARD:
            fields[name] = value if isinstance(value, int | float | None) else str(value)
    return fields


class JsonLines(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = _context(record) | {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return encode(line).decode()


class TextLines(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")

    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in _context(record).items())
        return super().formatMessage(record) + fields

    def format(self, record: logging.LogRecord) -> str:
        """Indents further lines, so that quoted text cannot pass for a line of its own."""
        return super().format(record).translate(_CONTROLS).replace("\n", "\n    ")


@contextmanager
def logging_for(settings: Settings, service: str) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(service) if settings.log_format == "json" else TextLines())
    root = logging.getLogger()
    level = root.level
    root.setLevel(settings.log_level.upper())
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(max(root.level, logging.WARNING))
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
        root.setLevel(level)
