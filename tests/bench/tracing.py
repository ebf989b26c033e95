"""CPU time that tracing adds to a step: `python -m tests.bench.tracing`.

The receiver is a process of its own. The time covers building, encoding and sending each span.
"""

import asyncio
import multiprocessing
import os
import time

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from dure.bus import Lifecycle
from dure.events.cards import Card
from dure.events.work import StepRequest
from dure.settings import Settings
from dure.telemetry import ids, observe, spans
from tests.support.traces import Receiver

STEPS = 50_000
STEPS_PER_RUN = 5


def receive(pipe):
    with Receiver() as receiver:
        pipe.send(receiver.url)
        while pipe.recv():
            pipe.send(len(receiver.spans))
            receiver.bodies.clear()


def requests():
    made = []
    for number in range(STEPS // STEPS_PER_RUN):
        traceparent, _ = ids.new_trace(None)
        made += [
            StepRequest(f"{number:024}", f"s{step}", "echo", 1, 0, 0, 0.0, "p", traceparent, 10.0)
            for step in range(STEPS_PER_RUN)
        ]
    return made


async def with_dure():
    card = Card("echo")
    async with observe(Settings(), "worker", Lifecycle()):
        work = requests()
        start = time.process_time()
        for request in work:
            with spans.attempt_span(request, card):
                pass
    return time.process_time() - start


def with_the_sdk():
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=STEPS))
    tracer, work = provider.get_tracer("bench"), requests()
    start = time.process_time()
    for request in work:
        attributes = {"run": request.run, "step": request.step, "attempt": 1, "queued_s": 0.5}
        attributes |= {"operation": "invoke_agent", "provider": "dure", "agent": request.agent}
        with tracer.start_as_current_span("invoke_agent echo", attributes=attributes):
            pass
    provider.shutdown()
    return time.process_time() - start


def main():
    pipe, other_end = multiprocessing.Pipe()
    multiprocessing.Process(target=receive, args=[other_end], daemon=True).start()
    url = pipe.recv()

    def report(name, cpu_s):
        pipe.send(True)
        print(f"{name:<20} {cpu_s / STEPS * 1e6:6.1f} µs a step, {pipe.recv():,} spans received")

    report("no exporter", asyncio.run(with_dure()))
    os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = url
    report("exported", asyncio.run(with_dure()))
    report("stock SDK", with_the_sdk())


if __name__ == "__main__":
    main()
