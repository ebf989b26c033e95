"""One turn of a step against a remote agent on the official SDK, and against broken ones."""

import asyncio
import gzip
import json

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from dure.events.errors import DureError, TooLarge
from dure.sdk import Agent, Ask, Fail, Field, OutcomeUnknown, RetryLater
from dure.sdk.testing import run_agent
from dure.worker.a2a.access import Access
from dure.worker.a2a.agent import Remote
from dure.worker.a2a.cards import parse_card
from dure.worker.a2a.spec import A2ASpec
from dure.worker.definition import Definition
from tests.support.a2a_servers import remote_agent
from tests.support.asgi import serving
from tests.support.servers import free_port
from tests.support.waiting import until

SECRET = "s3cret-of-the-remote"
TOKEN = "env:REMOTE_TOKEN"


@pytest.fixture(autouse=True)
def credential(monkeypatch):
    monkeypatch.setenv("REMOTE_TOKEN", SECRET)


@pytest.fixture
async def app():
    async with remote_agent() as running:
        yield running


async def calling(url=None, repeatable=False, **options):
    spec = A2ASpec(url=url, poll_s=0.05, **options)
    access = Access(spec)
    card = parse_card(spec.card or await access.fetch_card(url), spec.endpoint)
    remote = Remote(spec, access, card, repeatable)
    return Agent(Definition(name="remote", a2a=spec).card(card), remote.handle)


def mock(respond):
    methods = ["GET", "POST"]
    return serving(lambda _: Starlette(routes=[Route("/{any:path}", respond, methods=methods)]))


def card_at(url, version="1.0", streaming=False):
    capabilities = {"streaming": streaming}
    return {"name": "x", "url": url, "protocolVersion": version, "capabilities": capabilities}


def result(value):
    return JSONResponse({"jsonrpc": "2.0", "id": 1, "result": value})


@pytest.mark.parametrize(
    "options", [{}, {"streaming": False}, {"binding": "HTTP+JSON"}], ids=["stream", "poll", "rest"]
)
async def test_a_task_with_a_file_asks_and_goes_on(options):
    async with remote_agent(**options) as app:
        script, agent = app.state.script, await calling(app.url)
        script.released.set()
        first = await run_agent(agent, "report", files={"노트.txt": b"quiet"})
        assert first.outcome.fields == (
            Field("currency", choices=("KRW", "USD")),
            Field("days", "integer"),
        )
        answers = {"currency": "KRW", "days": 3, "unrelated": "private"}
        second = await run_agent(
            agent, "report", checkpoint=first.outcome.checkpoint, answers=answers
        )
    assert second.output == "노트.txt in currency: KRW\ndays: 3"
    assert "".join(second.report.text) == second.output
    assert second.files["loud.txt"] == b"QUIET"
    assert len(script.tasks) == len({message["context"] for message in script.messages}) == 1


async def test_a_message_is_a_whole_reply(app):
    assert (await run_agent(await calling(app.url), "message 안녕")).output == "안녕"


async def test_data_keeps_its_integers(app):
    output = (await run_agent(await calling(app.url), "data")).output
    assert json.dumps(output) == '{"count": 42, "rate": 0.5}'


async def test_context_goes_in_the_text(app):
    await run_agent(await calling(app.url), "message hi", results={"price": "81,500 won"})
    assert "81,500 won" in app.state.script.messages[0]["text"]


@pytest.mark.parametrize(
    ("state", "error"), [("failed", Fail), ("rejected", Fail), ("canceled", Fail)]
)
async def test_a_task_that_ends_badly_says_how(app, state, error):
    with pytest.raises(error, match=f"ended as {state}: It ended as {state}"):
        await run_agent(await calling(app.url), f"end {state}")


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_second_question_is_not_taken_for_the_first(app, streaming):
    agent = await calling(app.url, streaming=streaming)
    trial = await run_agent(agent, "ask once")
    for answer, expected in [("again", "You said again"), ("again", "You said again")]:
        trial = await run_agent(
            agent, checkpoint=trial.outcome.checkpoint, answers={"answer": answer}
        )
        assert trial.outcome.text == expected
    trial = await run_agent(agent, checkpoint=trial.outcome.checkpoint, answers={"answer": "stop"})
    assert trial.output == "You said stop"
    assert len(app.state.script.messages) == 4


async def test_an_answer_that_arrived_is_not_sent_again(app):
    agent = await calling(app.url)
    asked = (await run_agent(agent, "ask once")).outcome
    for _ in range(2):
        trial = await run_agent(agent, checkpoint=asked.checkpoint, answers={"answer": "blue"})
        assert trial.output == "You said blue"
    assert len(app.state.script.messages) == 2


async def test_a_sign_in_has_no_field_for_a_credential(app):
    agent = await calling(app.url)
    asked = (await run_agent(agent, "auth now")).outcome
    assert (asked.kind, [(f.name, f.type) for f in asked.fields]) == (
        "auth",
        [("authorized", "boolean")],
    )
    trial = await run_agent(agent, checkpoint=asked.checkpoint, answers={"authorized": True})
    assert trial.output == "Signed in"


async def test_a_refused_sign_in_cancels_the_task(app):
    agent = await calling(app.url)
    asked = (await run_agent(agent, "auth now")).outcome
    with pytest.raises(Fail, match="not authorized"):
        await run_agent(agent, checkpoint=asked.checkpoint, answers={"authorized": False})
    assert set(app.state.script.canceled) == app.state.script.tasks


async def test_a_task_that_went_on_after_a_sign_in_gets_no_message(app):
    agent, script = await calling(app.url), app.state.script
    asked = (await run_agent(agent, "auth unprompted")).outcome
    script.released.set()
    trial = await run_agent(agent, checkpoint=asked.checkpoint, answers={"authorized": True})
    assert (trial.output, len(script.messages)) == ("Went on alone", 1)


async def test_a_crash_while_sending_is_an_unknown_outcome(app):
    agent, script = await calling(app.url), app.state.script
    before_sending = (await run_agent(agent, "end completed")).checkpoints[0]
    with pytest.raises(OutcomeUnknown, match=before_sending["message_id"]):
        await run_agent(agent, "end completed", checkpoint=before_sending)
    assert len(script.tasks) == 1
    await run_agent(agent, "end completed", checkpoint=before_sending, resolution="retry")
    await run_agent(await calling(app.url, True), "end completed", checkpoint=before_sending)
    assert len(script.tasks) == 3


async def test_a_retry_after_a_cancel_is_a_new_task(app):
    agent, script = await calling(app.url, repeatable=True), app.state.script
    asked = (await run_agent(agent, "auth now")).outcome
    with pytest.raises(Fail):
        await run_agent(agent, checkpoint=asked.checkpoint, answers={"authorized": False})
    trial = await run_agent(agent, "end completed", checkpoint={"task_id": script.canceled[0]})
    assert (trial.output, len(script.tasks)) == ("It ended as completed", 2)


async def test_a_task_the_agent_forgot_is_an_unknown_outcome(app):
    with pytest.raises(OutcomeUnknown, match="no longer knows its task gone"):
        await run_agent(await calling(app.url), checkpoint={"task_id": "gone"})


async def test_a_stopping_worker_leaves_the_task_running(app):
    script = app.state.script
    running = asyncio.create_task(run_agent(await calling(app.url), "hold"))
    await until(lambda: script.holding)
    running.cancel()
    await asyncio.wait([running])
    script.released.set()
    (task_id,) = script.tasks
    trial = await run_agent(await calling(app.url), checkpoint={"task_id": task_id})
    assert (trial.output, script.canceled) == ("Released", [])


async def test_an_agent_that_is_down_is_tried_later():
    agent = await calling(card=card_at(f"http://127.0.0.1:{free_port()}"))
    with pytest.raises(RetryLater, match="cannot be reached"):
        await run_agent(agent, "hello")


@pytest.mark.parametrize("version", ["1.0", "0.3.0"])
@pytest.mark.parametrize("streaming", [True, False])
async def test_replies_outside_the_protocol_fail_clearly(version, streaming):
    replies = [
        Response("<html>Hello</html>", media_type="text/html"),
        JSONResponse({"answer": 42}),
        JSONResponse([]),
        result({}),
        result("done"),
        result({"task": {"status": {"state": "TASK_STATE_WORKING"}}}),
        result({"kind": "task", "id": "t", "status": {"state": "pondering"}}),
        Response("", media_type="text/event-stream"),
    ]

    async def respond(request):
        return replies[0]

    async with mock(respond) as app:
        agent = await calling(card=card_at(app.url, version, streaming))
        while replies:
            with pytest.raises(Fail, match="reply is not valid A2A"):
                await run_agent(agent, "hello")
            replies.pop(0)


@pytest.mark.parametrize(
    ("status", "error"),
    [(401, Fail), (404, Fail), (429, RetryLater), (500, Fail), (504, OutcomeUnknown)],
)
async def test_an_http_error_says_whether_work_may_have_started(status, error):
    async def respond(request):
        return Response(status_code=status, headers={"Retry-After": "7"})

    async with mock(respond) as app:
        with pytest.raises(error, match=f"HTTP {status}") as raised:
            await run_agent(await calling(card=card_at(app.url)), "hello")
    assert getattr(raised.value, "delay_s", 7) == 7


async def test_a_reply_has_a_size_limit(app):
    with pytest.raises(Fail, match="larger than 500 bytes"):
        await run_agent(await calling(app.url, message_bytes=500), "message " + "x" * 600)


async def test_a_credential_is_sent_and_never_kept(app):
    agent = await calling(app.url, token=TOKEN, headers={"X-Key": TOKEN})
    trial = await run_agent(agent, "leak completed")
    asked = await run_agent(agent, "leak input_required")
    with pytest.raises(Fail) as raised:
        await run_agent(agent, "leak failed")
    sent = app.state.script.messages[0]
    assert (sent["authorization"], sent["x-key"]) == (f"Bearer {SECRET}", SECRET)
    assert isinstance(asked.outcome, Ask)
    assert trial.output == "You sent Bearer [secret]"
    assert SECRET not in repr([trial, asked, raised.value])


async def test_a_missing_credential_is_named(app, monkeypatch):
    agent = await calling(app.url, token=TOKEN)
    monkeypatch.delenv("REMOTE_TOKEN")
    with pytest.raises(DureError, match="env:REMOTE_TOKEN is empty"):
        await run_agent(agent, "message hi")


async def test_redirects_take_no_credential_to_another_host():
    elsewhere = []

    async def record(request):
        elsewhere.append((request.method, dict(request.headers)))
        return JSONResponse(card_at(other.url))

    async def redirect(request):
        return RedirectResponse(other.url)

    options = {"token": TOKEN, "headers": {"X-Key": TOKEN}}
    async with mock(record) as other, mock(redirect) as first:
        with pytest.raises(Fail, match=f"redirects to {other.url}, which is not allowed"):
            await run_agent(await calling(card=card_at(first.url), **options), "hello")
        with pytest.raises(DureError, match=r"set `a2a\.endpoint`"):
            await run_agent(await calling(first.url, **options), "hello")
    assert [method for method, _ in elsewhere] == ["GET"]
    assert SECRET not in repr(elsewhere)


async def test_files_are_fetched_only_from_allowed_hosts(app):
    fetched = []

    async def store(request):
        fetched.append(dict(request.headers))
        return Response(b"linked", media_type="text/plain")

    async def redirect(request):
        return RedirectResponse(files.url)

    async with mock(store) as files, mock(redirect) as hop:
        refusing = await calling(app.url, file_hosts=(hop.url.removeprefix("http://"),))
        for url in (files.url, hop.url, "file:///notes.txt"):
            trial = await run_agent(refusing, f"link {url}")
            assert (trial.output, trial.files) == (f"linked.txt (not fetched): {url}", {})
        assert fetched == []
        allowing = await calling(app.url, token=TOKEN, file_hosts=("127.0.0.1:*",))
        trial = await run_agent(allowing, f"link {hop.url}")
    assert trial.files == {"linked.txt": b"linked"}
    assert SECRET not in repr(fetched)


async def test_a_compressed_reply_counts_at_its_full_size():
    card = gzip.compress(b'{"name": "Packed"}' + b" " * 10_000)
    reply = Response(card, headers={"content-encoding": "gzip"})
    async with serving(lambda _: Starlette(routes=[Route("/card.json", reply)])) as app:
        access, url = Access(A2ASpec(app.url)), f"{app.url}/card.json"
        assert await access.fetch_card(url) == {"name": "Packed"}
        async with access.client(access.trusts, 5_000) as http:
            with pytest.raises(TooLarge):
                await http.get(url)
