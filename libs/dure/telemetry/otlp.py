"""Spans as an OTLP request. The SDK's span objects and encoder cost several times a step's work."""

import os
from collections.abc import Iterable
from functools import lru_cache
from typing import Final

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span, Status
from opentelemetry.sdk.resources import OTELResourceDetector

from dure.telemetry import names
from dure.telemetry.sink import Finished, Value

CACHED_CHARS: Final = 200


class Encoder:
    def __init__(self, namespace: str) -> None:
        given = OTELResourceDetector().detect().attributes
        self._resource = {"service.namespace": namespace} | {k: str(v) for k, v in given.items()}

    def encode(self, spans: Iterable[Finished]) -> bytes:
        request = ExportTraceServiceRequest()
        scopes: dict[str, ScopeSpans] = {}
        for span in spans:
            if span.service not in scopes:
                scopes[span.service] = self._scope(request, span.service)
            _add(scopes[span.service], span)
        return request.SerializeToString()

    def _scope(self, request: ExportTraceServiceRequest, service: str) -> ScopeSpans:
        group = request.resource_spans.add()
        resource = {"service.name": f"dure-{service}"} | self._resource
        group.resource.attributes.extend(
            KeyValue(key=name, value=_value(value)) for name, value in resource.items()
        )
        scope = group.scope_spans.add()
        scope.scope.name = "dure"
        return scope


def _add(scope: ScopeSpans, span: Finished) -> None:
    added = scope.spans.add(
        trace_id=bytes.fromhex(span.trace_id),
        span_id=bytes.fromhex(span.id),
        parent_span_id=bytes.fromhex(span.parent or ""),
        name=span.name.encode(errors="replace"),
        kind=span.kind,
        start_time_unix_nano=int(span.start * 1e9),
        end_time_unix_nano=int(span.end * 1e9),
    )
    # Most attributes repeat, and parsing their cached bytes is cheaper than building them.
    parts = []
    for name, value in span.attributes.items():
        if type(value) is int or (type(value) is str and len(value) <= CACHED_CHARS):
            parts.append(_repeating(name, value))
        elif type(value) is float:
            added.attributes.add(key=name).value.double_value = value
        elif value is not None:
            parts.append(_attribute(name, value))
    added.MergeFromString(b"".join(parts))
    if span.attributes.get(names.ERROR):
        added.status.code = Status.STATUS_CODE_ERROR


def _attribute(name: str, value: Value) -> bytes:
    return Span(attributes=[KeyValue(key=name, value=_value(value))]).SerializeToString()


_repeating: Final = lru_cache(maxsize=16_384)(_attribute)


def _value(value: Value) -> AnyValue:
    match value:
        case bool():
            return AnyValue(bool_value=value)
        case int() if abs(value) < 2**63:
            return AnyValue(int_value=value)
        case tuple() | list():
            return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    return AnyValue(string_value=str(value).encode(errors="replace").decode())


def option(name: str) -> str | None:
    """A standard exporter variable, in its form for traces or its general one."""
    env = os.environ
    return env.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or env.get(f"OTEL_EXPORTER_OTLP_{name}")
