"""The telemetry library on its own, against a real receiver and real sockets."""

import asyncio
import json
import logging
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from dure.bus import Lifecycle
from dure.events import facts
from dure.events.cards import Card
from dure.events.commands import Submission
from dure.events.views import RunStatus
from dure.events.work import StepRequest
from dure.settings import ConfigError, Settings
from dure.telemetry import health, ids, metrics, names, observe, runs, spans
from tests.support.servers import free_port
from tests.support.traces import Receiver
from tests.support.waiting import until

CALLER = f"00-{'a' * 32}-{'b' * 16}-01"


@pytest.fixture
def receiver(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with Receiver() as running:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", running.url)
        yield running


def observed(life=None, **settings):
    return observe(Settings(**settings), "worker", life or Lifecycle())


def accept(caller=None):
    traceparent, caller_span = ids.new_trace(caller)
    accepted = facts.RunAccepted(
        "shop", Submission("secret request"), 0, traceparent, caller_span, seq=1, at=time.time()
    )
    run = SimpleNamespace(id="run1", accepted=accepted)
    runs.record(run, [accepted], False)
    return run


def end(run, reloaded=False):
    ended = facts.RunEnded(RunStatus.COMPLETED, "secret answer", seq=9, at=time.time())
    runs.record(run, [ended], reloaded)


def attempt(run, step="draft"):
    request = StepRequest(
        run.id, step, "writer", 1, 0, 0, time.time(), "shop", run.accepted.traceparent, 10.0,
        input="secret input",
    )  # fmt: skip
    return spans.attempt_span(request, Card("writer"))


async def test_spans_nest_under_the_callers_trace_and_hold_no_content(receiver):
    async with observed():
        run = accept(CALLER)
        with pytest.raises(KeyError), attempt(run), spans.span("chat small") as chat:
            chat.set({names.INPUT_TOKENS: 7, names.FINISH_REASONS: ["stop"], "odd": "\ud800"})
            chat.content(names.INPUT_MESSAGES, "secret prompt")
            raise KeyError("secret key")
        end(run)
    [root], [step], [chat] = map(receiver.named, ["process", "invoke_agent writer", "chat"])
    assert {span.trace_id for span in receiver.spans} == {"a" * 32}
    assert (root.parent, step.parent, chat.parent) == ("b" * 16, root.id, step.id)
    assert root.attributes[names.RUN] == "run1"
    assert (root.service, step.service) == ("dure-executor", "dure-worker")
    assert step.failed
    assert step.attributes[names.ERROR] == "KeyError"
    assert chat.attributes[names.INPUT_TOKENS] == 7
    assert chat.attributes[names.OPERATION] == "chat"
    assert b"secret" not in b"".join(receiver.bodies)


async def test_content_is_recorded_on_request(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    async with observed():
        with attempt(run := accept()):
            pass
        end(run)
    assert receiver.named("invoke_agent")[0].attributes[names.INPUT] == "secret input"
    assert receiver.named("invoke_workflow")[0].attributes[names.OUTPUT] == "secret answer"


async def test_no_span_leaves_before_its_parent(receiver):
    async with observed():
        with attempt(accept()):
            for _ in range(spans.HELD_MAX + 10):
                with spans.span("execute_tool add"), spans.span("inner"):
                    pass
            with spans.served("dure.hub.shop", spans.current_traceparent()):
                pass
            await until(lambda: receiver.named("process dure.hub"))
            assert not receiver.named("invoke_agent")
            assert receiver.orphans() == []  # as it would stay, were the worker killed now
    assert len(receiver.named("execute_tool")) == spans.HELD_MAX + 10
    assert receiver.orphans() == []


async def test_an_executor_that_takes_over_sends_the_same_root_again(receiver):
    async with observed():
        run = accept()
    async with observed():
        end(run, reloaded=True)
    first, again = receiver.named("process")
    assert first == again


async def test_sampling_keeps_or_drops_whole_runs(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    async with observed():
        started = [accept() for _ in range(200)]
        assert accept(CALLER[:-1] + "0").accepted.traceparent.endswith("-00")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    async with observed():
        for run in started:
            with attempt(run):
                pass
            end(run)
    traces = {span.trace_id for span in receiver.spans}
    assert 50 < len(traces) < 150
    assert len(receiver.spans) == 3 * len(traces)


@pytest.mark.parametrize("header", ["", "junk", f"00-{'0' * 32}-{'b' * 16}-01", CALLER.upper()])
def test_a_malformed_caller_context_starts_a_new_trace(header):
    traceparent, caller_span = ids.new_trace(header)
    assert ids.parse(traceparent)
    assert caller_span is None


async def test_spans_outlast_a_receiver_that_is_away(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "mine")
    receiver.status = 503
    async with observed():
        run = accept()
        for number in range(5_000):
            with attempt(run, f"s{number}"):
                pass
        await until(lambda: receiver.refusals > 1)
        receiver.status = 200
        await until(lambda: receiver.bodies)  # An exporter that is refused as it closes gives up.
    assert len(receiver.named("invoke_agent")) == 5_000
    assert receiver.headers[0]["x-key"] == "a b"
    assert receiver.spans[0].service == "mine"


@pytest.mark.parametrize(
    ("name", "value"),
    [("OTEL_TRACES_SAMPLER", "sometimes"), ("OTEL_EXPORTER_OTLP_ENDPOINT", "viewer:4318")],
)
async def test_a_bad_variable_is_named(receiver, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=name):
        async with observed():
            pass


def test_importing_telemetry_needs_no_server_library():
    script = "import sys, dure.telemetry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"opentelemetry", "prometheus_client", "httpx"} & set(loaded)


async def test_log_lines_carry_the_run_and_the_trace(capsys):
    async with observed():
        with attempt(run := accept(CALLER)):
            logging.getLogger("agent").warning("one\ntwo", extra={"rows": 3})
        end(run)
    inside, ended = map(json.loads, capsys.readouterr().err.splitlines())
    expected = {"run": "run1", "trace_id": "a" * 32, "service": "worker"}
    assert inside.items() >= (expected | {"step": "draft", "rows": 3}).items()
    assert ended.items() >= (expected | {"message": "run.ended", "status": "completed"}).items()


async def test_text_logs_keep_control_characters_inert(capsys):
    async with observed(log_format="text"):
        logging.getLogger("agent").warning("\x1b[2Jwiped\nforged")
    assert capsys.readouterr().err.endswith("\\x1b[2Jwiped\n    forged\n")


async def test_probes_follow_the_life_of_the_service_and_its_parts():
    life, port = Lifecycle(), free_port()

    async def down():
        raise OSError("secret address")

    async def problems():
        response = await http.get("/readyz")
        assert response.status_code == (503 if "problems" in response.json() else 200)
        return response.json().get("problems")

    http = httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False)
    async with observed(life, port=port), http:
        assert await problems() == ["starting"]
        life.ready.set()
        assert await problems() is None
        with health.depending_on("bus", down):
            assert await problems() == ["the bus does not answer"]
            assert (await http.get("/healthz")).status_code == 200
        life.stopping.set()
        assert await problems() == ["stopping"]
        assert (await http.get("/other")).status_code == 404
        with pytest.raises(ConfigError, match="Set another port"):
            async with observed(port=port):
                pass


async def test_a_failed_reading_spares_the_other_metrics():
    async def depth():
        return [metrics.Gauge("depth", "How deep.", ("agent",), {('a"\nb',): 4})]

    with metrics.reading("depth", depth), metrics.reading("broken", lambda: asyncio.sleep("x")):
        with attempt(accept()):
            pass
        families = text_string_to_metric_families((await metrics.render()).decode())
    samples = [(s.name, s.labels, s.value) for family in families for s in family.samples]
    assert ("depth", {"agent": 'a"\nb'}, 4) in samples
    assert ("dure_attempt_seconds_count", {"agent": "writer"}) in [each[:2] for each in samples]
