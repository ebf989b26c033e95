"""Sends spans to an OTLP/HTTP receiver, in order, from a thread that no handler can block."""

import asyncio
import gzip
import logging
import os
import ssl
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Final

import httpx
from opentelemetry.util.re import parse_env_headers

from dure.settings import ConfigError
from dure.telemetry import metrics, sink
from dure.telemetry.otlp import Encoder, option
from dure.telemetry.sink import Finished

QUEUE_MAX: Final = 100_000
BATCH_MAX: Final = 2_048
CONTENT_BATCH_MAX: Final = 64
LINGER_S: Final = 0.25
"""How long a span waits for company, unless it is urgent."""
PAUSE_S: Final = 0.05
"""Between requests, so that a busy process sends few large ones."""
RETRY_MAX_S: Final = 5.0
RETRYABLE: Final = (408, 429, 502, 503, 504)
_RATIOS: Final = {"always_on": "1", "always_off": "0"}

log = logging.getLogger(__name__)


class Exporter:
    def __init__(self, endpoint: str, namespace: str) -> None:
        self.namespace = namespace
        capture = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
        self.content = capture.lower() in ("true", "span_only", "span_and_event")
        self._follows_caller, self._ratio = _sampler()
        self.sent_until = time.time()
        self._endpoint = endpoint
        self._http = client_for(endpoint)
        self._encoder = Encoder(namespace)
        self._queue: deque[Finished] = deque()
        self._urgent = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="span-exporter", daemon=True)
        self._thread.start()

    def samples(self, trace_id: str, caller_sampled: bool | None) -> bool:
        if self._follows_caller and caller_sampled is not None:
            return caller_sampled
        return int(trace_id[-14:], 16) < self._ratio * 2**56

    def add(self, spans: Iterable[Finished], *, urgent: bool = False) -> None:
        if len(self._queue) >= QUEUE_MAX:
            metrics.SPANS.add("dropped", len(list(spans)))
            return
        self._queue.extend(spans)
        if urgent and not self._urgent.is_set():
            self._urgent.set()

    def close(self) -> None:
        """Sends what is left, unless the receiver is down."""
        self._closing.set()
        self._urgent.set()
        self._thread.join()
        self._http.close()

    def _run(self) -> None:
        while not self._closing.is_set():
            self._urgent.wait(LINGER_S)
            self._urgent.clear()
            began_at, busy = time.time(), bool(self._queue)
            self._flush()
            self.sent_until = began_at
            if busy:
                self._closing.wait(PAUSE_S)
        self._flush()

    def _flush(self) -> None:
        size = CONTENT_BATCH_MAX if self.content else BATCH_MAX
        waiting = len(self._queue)
        while waiting:
            batch = [self._queue.popleft() for _ in range(min(size, waiting))]
            waiting -= len(batch)
            sent = self._send(self._encoder.encode(batch))
            metrics.SPANS.add("exported" if sent else "dropped", len(batch))
            if not sent and self._closing.is_set():
                self._queue.clear()
                return

    def _send(self, body: bytes) -> bool:
        """Keeps trying while the receiver is away, so that a restart of it costs no span."""
        if "content-encoding" in self._http.headers:
            body = gzip.compress(body, compresslevel=1)
        delay_s, warned = PAUSE_S, False
        while True:
            try:
                response = self._http.post(self._endpoint, content=body)
            except httpx.HTTPError as error:
                problem = repr(error)
            else:
                if response.is_success:
                    return True
                problem = f"status {response.status_code}"
                if response.status_code not in RETRYABLE:
                    log.warning("The trace receiver refused spans with %s.", problem)
                    return False
            if not warned:
                log.warning("The trace receiver does not take spans (%s). Retrying.", problem)
                warned = True
            if self._closing.is_set():
                return False
            self._closing.wait(delay_s)
            delay_s = min(delay_s * 2, RETRY_MAX_S)


def _sampler() -> tuple[bool, float]:
    name = (os.environ.get("OTEL_TRACES_SAMPLER") or "parentbased_always_on").lower()
    rule = name.removeprefix("parentbased_")
    ratios = _RATIOS | {"traceidratio": os.environ.get("OTEL_TRACES_SAMPLER_ARG") or "1"}
    try:
        return rule != name, float(ratios[rule])
    except (KeyError, ValueError):
        raise ConfigError(
            "Set OTEL_TRACES_SAMPLER to always_on, always_off or traceidratio, with or without "
            "parentbased_ before it, and OTEL_TRACES_SAMPLER_ARG to a number from 0 to 1."
        ) from None


def client_for(endpoint: str) -> httpx.Client:
    if not endpoint.startswith(("http://", "https://")):
        raise ConfigError("Start OTEL_EXPORTER_OTLP_ENDPOINT with http:// or https://.")
    if option("PROTOCOL") not in (None, "http/protobuf"):
        log.warning("Spans are sent as http/protobuf, usually taken on port 4318.")
    headers = dict(parse_env_headers(option("HEADERS") or "", liberal=True))
    headers["content-type"] = "application/x-protobuf"
    if option("COMPRESSION") == "gzip":
        headers["content-encoding"] = "gzip"
    try:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if endpoint.startswith("https"):
            tls = ssl.create_default_context(cafile=option("CERTIFICATE"))
        if certificate := option("CLIENT_CERTIFICATE"):
            tls.load_cert_chain(certificate, option("CLIENT_KEY"))
        timeout_s = float(option("TIMEOUT") or 10_000) / 1_000
    except (OSError, ValueError) as error:
        raise ConfigError(f"An OTEL_EXPORTER_OTLP_ certificate or timeout: {error}") from None
    return httpx.Client(headers=headers, verify=tls, timeout=timeout_s)


@asynccontextmanager
async def exporting(endpoint: str, namespace: str) -> AsyncIterator[None]:
    exporter = sink.active = Exporter(endpoint, namespace)
    try:
        yield
    finally:
        sink.active = None
        await asyncio.to_thread(exporter.close)
