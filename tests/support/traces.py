"""An OTLP/HTTP receiver that keeps what it is sent."""

import gzip
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Received:
    service: str
    trace_id: str
    id: str
    parent: str
    name: str
    kind: int
    start: int
    end: int
    failed: bool
    attributes: dict


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


def _spans(body):
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        service = _plain(group.resource.attributes)["service.name"]
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield Received(
                service, span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex(),
                span.name, span.kind, span.start_time_unix_nano, span.end_time_unix_nano,
                span.status.code == 2, _plain(span.attributes),
            )  # fmt: skip


class Receiver:
    """Set `status` to make it refuse spans. `env` points a process at it."""

    def __init__(self):
        self.bodies, self.headers, self.refusals, self.status = [], [], 0, 200
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                length = int(self.headers["content-length"])
                body = self.rfile.read(length)
                if len(body) == length:
                    self.send_response(receiver.take(self.path, self.headers, body))
                    self.send_header("content-length", "0")
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url}

    def take(self, path, headers, body):
        status = self.status if path == "/v1/traces" else 404
        if status == 200:
            self.headers.append(headers)
            self.bodies.append(gzip.decompress(body) if headers["content-encoding"] else body)
        else:
            self.refusals += 1
        return status

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def spans(self):
        return [span for body in list(self.bodies) for span in _spans(body)]

    def named(self, prefix):
        return [span for span in self.spans if span.name.startswith(prefix)]

    def orphans(self, *outside):
        """Spans whose parent is neither here nor one of the `outside` ids."""
        spans = self.spans
        known = {(span.trace_id, span.id) for span in spans}
        return [
            span
            for span in spans
            if span.parent not in ("", *outside) and (span.trace_id, span.parent) not in known
        ]
