"""Traces, logs, probes and metrics. They belong to the process, as `logging` does.

Importing this needs only the standard library, and no span is built without an exporter.
"""

from dure.telemetry import health, ids, metrics, runs, spans
from dure.telemetry.process import observe

__all__ = ["health", "ids", "metrics", "observe", "runs", "spans"]
