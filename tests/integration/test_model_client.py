"""The model client against a scripted server, over real HTTP."""

import socket
import subprocess
import sys
import time
from email.utils import formatdate
from typing import Any, Literal

import jsonschema
import msgspec
import pytest

from dure.events.errors import Invalid
from dure.events.values import Usage
from dure.llm import (
    BadReply,
    ContextTooLong,
    ModelBusy,
    ModelMisconfigured,
    Tool,
    model_for,
    system,
    user,
)
from dure.llm.schema import ReplyFormat
from dure.settings import ConfigError, Settings
from tests.support.model import Call, Error, Say, ScriptedModel

HELLO = [system("Be brief."), user("Hello")]


class Step(msgspec.Struct):
    agent: str
    helpers: tuple[str, ...] = ()
    mode: Literal["fast", "slow"] = "fast"
    then: "Step | None" = None


class Route(msgspec.Struct):
    steps: list[Step]
    note: str | None = None


@pytest.fixture
def server():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
async def model(server):
    async with model_for(server.configure(Settings()), "planner") as client:
        yield client


def nodes(schema):
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list):
        for item in schema.values() if isinstance(schema, dict) else schema:
            yield from nodes(item)


def test_schemas_keep_the_rules_of_strict_mode():
    shape = ReplyFormat(Route, {"agent": ["a", "b"], "helpers": ["c"]})
    jsonschema.Draft202012Validator.check_schema(shape.schema)
    assert shape.strict
    assert shape.schema["type"] == "object"
    for node in nodes(shape.schema):
        assert "default" not in node
        assert "enum" not in node or "type" in node
        if "properties" in node:
            assert node["required"] == list(node["properties"])
            assert node["additionalProperties"] is False
    fields = shape.schema["$defs"]["Step"]["properties"]
    assert fields["agent"]["enum"] == ["a", "b"]
    assert fields["helpers"]["items"]["enum"] == ["c"]


def test_an_open_object_turns_strict_mode_off():
    assert not ReplyFormat(msgspec.defstruct("Open", [("values", dict[str, Any])]), {}).strict


@pytest.mark.parametrize(
    "wrapping",
    [
        "%s",
        "```json\n%s\n```",
        'Here is {the} route, not {"other": 1}:\n%s\nGood luck!',
        '<think>Maybe {"steps": []}?</think>\n%s',
        'Maybe {"steps": []}?\n</think>\n\n```\n%s\n```',
    ],
)
async def test_json_is_read_however_it_is_wrapped(server, model, wrapping):
    server.script(wrapping % '{"steps": [{"agent": "a", "mode": null}], "note": "</think> }"}')
    assert await model.structured(HELLO, Route) == (
        Route([Step("a")], "</think> }"),
        Usage(10, 5, 1),
    )
    assert server.requests[0].schema == "Route"
    assert '"steps"' in server.requests[0].messages[0]["content"]


async def test_a_name_outside_the_choices_goes_back_with_the_reason(server, model):
    server.script({"steps": [{"agent": "serch"}]}, {"steps": [{"agent": "search"}]})
    route, usage = await model.structured(HELLO, Route, choices={"agent": ["search"]})
    assert (route.steps[0].agent, usage.model_calls) == ("search", 2)
    assert "Did you mean 'search'?" in server.requests[1].messages[-1]["content"]


async def test_repairs_are_bounded_and_their_cost_is_kept(server, model):
    def check(route):
        raise Invalid("It has no steps.")

    server.respond = {"steps": []}
    with pytest.raises(BadReply, match="It has no steps") as caught:
        await model.structured(HELLO, Route, check=check, repairs=2)
    assert caught.value.usage == Usage(30, 15, 3)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Say('{"steps": []}', finish="length"), "cut off"),
        (Say(refusal="I will not."), "refused: I will not"),
        (Say("Some", finish="content_filter"), "content filter"),
        (Say(), "empty reply"),
    ],
)
async def test_a_cut_off_or_refused_reply_is_not_decoded(server, model, reply, said):
    server.script(reply)
    with pytest.raises(BadReply, match=said):
        await model.structured(HELLO, Route)
    assert len(server.requests) == 1


async def test_text_streams_without_the_thinking_and_parallel_calls_arrive_whole(server, model):
    signature = {"extra_content": {"signature": "abc"}}
    calls = [
        Call("add", {"a": 1, "b": 22222}, signature),
        Call("say", {"text": "안녕하세요 여러분"}),
    ]
    server.script(Say("<think>secret</think>\nLet me look that up.", calls))
    pieces = []
    reply = await model.chat(HELLO, tools=[Tool("add", "", {})], on_text=pieces.append)
    assert len(pieces) > 1
    assert "".join(pieces) == reply.text == "Let me look that up."
    assert [(c.name, c.parsed()) for c in reply.calls] == [(c.name, c.arguments) for c in calls]
    assert reply.message["tool_calls"][0]["extra_content"] == {"signature": "abc"}
    assert reply.usage == Usage(10, 5, 1)


async def test_a_cut_off_tool_call_is_never_returned(server, model):
    server.script(Say(calls=[Call("pay", '{"amount": 10')], finish="length"))
    with pytest.raises(BadReply, match="cut off"):
        await model.chat(HELLO, on_text=print)


async def test_a_stream_that_breaks_off_is_no_answer(server, model):
    server.script(Say("Half an ans", broken=True))
    with pytest.raises(ModelBusy, match="broke off"):
        await model.chat(HELLO, on_text=print)


async def test_usage_is_estimated_when_the_endpoint_gives_none(server, model):
    server.script(Say("word " * 100, tokens=None))
    assert (await model.chat(HELLO)).usage.output_tokens >= 100


async def test_a_short_rate_limit_is_waited_out(server, model):
    server.script(Error(429, retry_after=0.4), "Hi")
    started = time.monotonic()
    assert (await model.chat(HELLO)).text == "Hi"
    assert time.monotonic() - started >= 0.4


@pytest.mark.parametrize("as_date", [False, True])
async def test_a_long_rate_limit_is_passed_on_with_its_delay(server, model, as_date):
    after = formatdate(time.time() + 600, usegmt=True) if as_date else 600
    server.script(Error(429, retry_after=after))
    with pytest.raises(ModelBusy) as caught:
        await model.chat(HELLO)
    assert caught.value.delay_s == pytest.approx(600, abs=60)


async def test_a_wrong_key_is_logged_once_never_retried_and_never_shown(server, caplog):
    settings = Settings(model="m", model_url=server.url, model_key="sk-wrong")
    async with model_for(settings, "planner") as model:
        for _ in range(3):
            with pytest.raises(ModelMisconfigured, match="DURE_MODEL_KEY") as caught:
                await model.chat(HELLO)
    assert len(server.requests) == 3
    assert len([record for record in caplog.records if record.levelname == "ERROR"]) == 1
    assert "sk-wrong" not in str(caught.value) + caplog.text


async def test_a_wrong_address_is_reported_as_that(server):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        closed = f"http://127.0.0.1:{unserved.getsockname()[1]}/v1"
        for url in (closed, server.url.removesuffix("/v1")):
            async with model_for(Settings(model="m", model_url=url), "planner") as model:
                with pytest.raises(ModelMisconfigured, match="DURE_MODEL_URL"):
                    await model.chat(HELLO)


@pytest.mark.parametrize("url", [None, "localhost:11434", "http://"])
def test_a_missing_or_malformed_address_stops_the_start(url):
    with pytest.raises(ConfigError, match="DURE_MODEL_URL"):
        model_for(Settings(model="m", model_url=url), "planner")


async def test_the_key_of_another_provider_is_not_sent(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-other")
    async with model_for(Settings(model="m", model_url=server.url), "planner") as model:
        with pytest.raises(ModelMisconfigured):
            await model.chat(HELLO)
    assert "sk-other" not in str(server.requests[0].headers)


async def test_a_rejected_response_format_is_left_out_from_then_on(server, model):
    server.script(Error(400, "response_format is not supported"), {"steps": []}, {"steps": []})
    for _ in range(2):
        assert (await model.structured(HELLO, Route))[0] == Route([])
    assert [request.schema for request in server.requests] == ["Route", None, None]


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (Error(400, "Too many tokens", code="context_length_exceeded"), ContextTooLong),
        (Error(400, "9031 tokens are over --max-model-len"), ContextTooLong),
        (Error(400, "This server has no 'scripted'."), ModelMisconfigured),
        (Error(400, "Use max_completion_tokens."), ModelMisconfigured),
        (Error(429, code="insufficient_quota"), ModelMisconfigured),
    ],
)
async def test_a_rejection_is_told_apart_by_its_cause(server, model, error, kind):
    server.script(error)
    with pytest.raises(kind):
        await model.chat(HELLO)


def test_each_service_may_have_its_own_model(server):
    settings = Settings(model="common", planner_model="large", model_url=server.url)
    assert model_for(settings, "planner").name == "large"
    assert model_for(settings, "finalizer").name == "common"
    assert model_for(settings, "worker", "own").name == "own"


def test_openai_is_not_loaded_without_a_model():
    code = (
        "import sys; from dure.llm import model_for; from dure.settings import Settings;"
        "assert model_for(Settings(), 'planner') is None and 'openai' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
