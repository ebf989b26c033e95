"""The official A2A clients drive Dure, and one Dure drives another."""

import asyncio
import json
import subprocess
import uuid
from contextlib import aclosing
from pathlib import Path

import httpx
import pytest
from a2a import types as a2a
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_data_part
from msgspec.structs import replace

from dure.a2a import plain
from dure.sdk import Ask, Fail, Field, Output, agent
from tests.support.a2a_servers import old_python, remote_agent, task_recorded
from tests.support.servers import free_port
from tests.support.stack import Stack, fresh_settings, gateway_client
from tests.support.waiting import until

State = a2a.TaskState
SERVICES = ("executor", "hub", "gateway")
LARGE = 1_200_000


@agent(repeatable=True)
async def book(task):
    """Books a hotel for the guests in a file."""
    if "nights" not in task.answers:
        return Ask("How many nights?", [Field("nights", "integer", minimum=1)])
    task.progress("Booking")
    guests = b"".join([await task.read(file) for file in task.files])
    files = [
        await task.upload(guests.upper(), "ticket.txt"),
        await task.upload(b"m" * LARGE, "map.png"),
    ]
    return Output(f"Booked {task.answers['nights']} nights", files=files)


@agent(repeatable=True)
async def echo(task):
    """Repeats."""
    if task.input == "fail":
        raise Fail("No rooms.")
    return {"said": task.input, "count": 1}


@agent(repeatable=True)
async def stall(task):
    """Never ends."""
    await asyncio.Future()


@pytest.fixture
async def dure(settings):
    async with Stack(settings, *SERVICES) as stack:
        await stack.host(book, echo, stall)
        yield stack


def plan_for(name):
    return {"steps": [{"id": "a", "agent": name, "on_failure": "abort"}], "answer": "{{a.output}}"}


def request(text, agent=None, *parts, wait=True, **fields):
    fields.setdefault("message_id", str(uuid.uuid4()))
    message = a2a.Message(role="ROLE_USER", parts=[a2a.Part(text=text), *parts], **fields)
    if agent:
        message.metadata.update({"dure": {"plan": plan_for(agent)}, "order": 7})
    configuration = a2a.SendMessageConfiguration(return_immediately=not wait)
    return a2a.SendMessageRequest(message=message, configuration=configuration)


async def connect(http, streaming=False):
    return await create_client(
        str(http.base_url), ClientConfig(httpx_client=http, streaming=streaming)
    )


async def send(client, *arguments, **options):
    (event,) = [event async for event in client.send_message(request(*arguments, **options))]
    return event.task


async def test_a_task_with_files_asks_and_completes_on_another_replica(dure):
    client, port = await connect(dure.http), free_port()
    task = await send(client, "Book it", "book", a2a.Part(raw=b"mina", filename="손님.txt"))
    assert task.status.state == State.TASK_STATE_INPUT_REQUIRED
    assert plain(task.status.message.metadata)["requiredParameters"][0]["name"] == "nights"
    with pytest.raises(a2a.InvalidParamsError, match="whole number"):
        await send(client, "many", task_id=task.id)
    with pytest.raises(a2a.InvalidParamsError, match="contextId"):
        await send(client, "2", task_id=task.id, context_id="another")
    async with Stack(
        replace(dure.settings, port=port, url=f"http://127.0.0.1:{port}"), "gateway"
    ) as replica:
        other = await connect(replica.http)
        done = await send(
            other,
            "",
            None,
            new_data_part({"nights": 2}),
            a2a.Part(raw=b" jun"),
            task_id=task.id,
            message_id="two",
        )
        answer, ticket, chart = (artifact.parts[0] for artifact in done.artifacts)
        assert len((await replica.http.get(chart.url)).content) == LARGE
    assert done.status.state == State.TASK_STATE_COMPLETED
    assert (answer.text, ticket.filename, ticket.raw) == (
        "Booked 2 nights",
        "ticket.txt",
        b"MINA JUN",
    )
    assert [message.parts[0].text for message in done.history][::2] == ["Book it", '{"nights":2}']
    assert done.history[-1].message_id == "two"
    last = await client.get_task(a2a.GetTaskRequest(id=task.id, history_length=1))
    assert (len(last.history), plain(last.metadata)["order"]) == (1, 7)
    with pytest.raises(a2a.UnsupportedOperationError):
        await send(client, "3", task_id=task.id)


async def test_a_stream_stops_at_a_question_and_a_subscription_at_the_end(dure):
    client = await connect(dure.http, streaming=True)
    first = [event async for event in client.send_message(request("Book it", "book"))]
    assert first[-1].status_update.status.state == State.TASK_STATE_INPUT_REQUIRED
    task_id = first[0].task.id
    async with aclosing(client.subscribe(a2a.SubscribeToTaskRequest(id=task_id))) as watching:
        assert (await anext(watching)).task.status.state == State.TASK_STATE_INPUT_REQUIRED
        second = [event async for event in client.send_message(request("two", task_id=task_id))]
        watched = [event async for event in watching]
    assert watched[0].status_update.status.state == State.TASK_STATE_WORKING
    assert watched[-1].status_update.status.state == State.TASK_STATE_COMPLETED
    assert watched[-4].artifact_update.artifact.parts[0].text == "Booked 2 nights"
    assert (await client.get_task(a2a.GetTaskRequest(id=second[0].task.id))).artifacts


async def test_tasks_are_deduplicated_listed_and_canceled(dure):
    client = await connect(dure.http)
    once, twice = [
        await send(client, "hi", "echo", message_id="same", context_id="c") for _ in "12"
    ]
    assert once.id == twice.id
    assert plain(once.artifacts[0].parts[0].data) == {"said": "hi", "count": 1}
    failed = await send(client, "fail", "echo", context_id="c")
    assert failed.status.state == State.TASK_STATE_FAILED
    assert "No rooms." in failed.status.message.parts[0].text
    stalled = await send(client, "wait", "stall", wait=False)

    page = await client.list_tasks(a2a.ListTasksRequest(context_id="c", page_size=1))
    rest = await client.list_tasks(
        a2a.ListTasksRequest(context_id="c", page_token=page.next_page_token)
    )
    assert [task.id for task in (*page.tasks, *rest.tasks)] == [failed.id, once.id]
    assert (page.total_size, rest.next_page_token) == (2, "")
    completed = await client.list_tasks(a2a.ListTasksRequest(status=State.TASK_STATE_COMPLETED))
    assert [task.id for task in completed.tasks] == [once.id]

    canceled = await client.cancel_task(a2a.CancelTaskRequest(id=stalled.id))
    assert canceled.status.state == State.TASK_STATE_CANCELED
    with pytest.raises(a2a.TaskNotCancelableError):
        await client.cancel_task(a2a.CancelTaskRequest(id=once.id))
    with pytest.raises(a2a.InvalidParamsError, match="Did you mean 'echo'"):
        await send(client, "hi", "ecko")


async def test_a_key_is_needed_and_sees_only_its_own_tasks(dure):
    task = await send(await connect(dure.http), "hi", "echo")
    async with httpx.AsyncClient(base_url=dure.settings.url, trust_env=False) as nobody:
        assert (
            "echo" not in (await nobody.get("/.well-known/agent-card.json")).raise_for_status().text
        )
        assert (await nobody.post("/a2a", json={})).status_code == 401
    key = (await dure.http.post("/v1/keys", json={"principal": "shop"})).json()["token"]
    async with gateway_client(replace(dure.settings, token=key)) as http:
        shop = await connect(http)
        with pytest.raises(a2a.TaskNotFoundError):
            await shop.get_task(a2a.GetTaskRequest(id=task.id))
        assert not (await shop.list_tasks(a2a.ListTasksRequest())).tasks
        card = await shop.get_extended_agent_card(a2a.GetExtendedAgentCardRequest())
    assert "echo" in [skill.name for skill in card.skills]


async def test_the_client_of_version_0_3_drives_a_task(dure, request):
    script = Path(__file__).parents[1] / "support" / "a2a_old_client.py"
    python = await asyncio.to_thread(old_python, request.config.cache)
    command = [
        python,
        "-P",
        script,
        dure.settings.url,
        dure.settings.token,
        json.dumps(plan_for("book")),
    ]
    ran = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert ran.stdout.splitlines() == ["input-required", "completed", "Booked 2 nights"], ran.stderr


async def test_one_dure_is_the_agent_of_another(dure, nats_url, tmp_path, monkeypatch):
    @agent(name="dure-classifier", repeatable=True)
    async def classify(task):
        return {"intent": "new_request"}

    @agent(name="dure-planner", repeatable=True)
    async def planner(task):
        return {"plan": plan_for("book")}

    await dure.host(classify, planner)
    monkeypatch.setenv("INNER_KEY", dure.settings.token)
    definition, guests = tmp_path / "inner.yaml", tmp_path / "guests.txt"
    definition.write_text(f"a2a: {{url: '{dure.settings.url}', token: 'env:INNER_KEY'}}")
    guests.write_text("mina")
    (tmp_path / "outer").mkdir()
    settings = fresh_settings(nats_url, tmp_path / "outer")
    async with Stack(settings, *SERVICES, "worker", agents=[definition]) as outer:
        run = await outer.client.submit("Book it", plan=plan_for("inner"), files=[guests])
        (question,) = (await run.wait()).questions
        assert question.fields == (Field("nights", "integer", minimum=1),)
        await run.answer("two")
        result = await run.result()
    assert result.answer == "Booked 2 nights", result.error
    assert [(f.name, f.size) for f in result.steps[0].files] == [
        ("ticket.txt", 4),
        ("map.png", LARGE),
    ]
    (inner,) = (await dure.http.get("/v1/runs")).json()["runs"]
    assert (await (await dure.client.run(inner["id"])).read()).trace_id == result.trace_id


async def test_canceling_a_run_cancels_its_remote_task(settings, tmp_path):
    definition = tmp_path / "far.yaml"
    async with remote_agent() as app:
        script = app.state.script
        definition.write_text(f"a2a: {{url: '{app.url}'}}")
        async with Stack(settings, *SERVICES, "worker", agents=[definition]) as stack:
            await stack.client.remember("My passport number is M123.")
            run = await stack.client.submit("hold", plan=plan_for("far"))
            await task_recorded(settings, run)
            await run.cancel()
            await until(lambda: script.canceled)

            asking = await stack.client.submit("ask", plan=plan_for("far"))
            assert (await asking.wait()).questions
            await asking.cancel()
            await until(lambda: len(set(script.canceled)) == 2)
    assert set(script.canceled) == script.tasks
    assert "M123" not in script.messages[0]["text"]


async def test_a_conversation_has_a_message_a_question_and_a_streamed_answer(dure):
    first_chunk_seen = asyncio.Event()

    @agent(name="dure-classifier", repeatable=True)
    async def classify(task):
        if task.data.get("questions"):
            return {"intent": "parameter_response"}
        return {"intent": "general_answer", "reply": "Hello."}

    @agent(name="dure-finalizer", repeatable=True)
    async def finalize(task):
        task.write("All ")
        await first_chunk_seen.wait()
        return "All done."

    await dure.host(classify, finalize)
    client, streaming = await connect(dure.http), await connect(dure.http, streaming=True)
    (greeting,) = [event.message async for event in client.send_message(request("Hi"))]
    assert greeting.parts[0].text == "Hello."
    opening = request("Book it", context_id=greeting.context_id)
    steps = [{"id": name, "agent": name, "after": []} for name in ("echo", "book")]
    opening.metadata.update({"dure": {"plan": {"steps": steps}}})
    (asked,) = [event.task async for event in client.send_message(opening)]
    chunks = []
    async with aclosing(streaming.subscribe(a2a.SubscribeToTaskRequest(id=asked.id))) as events:
        await anext(events)
        resumed = await send(client, "2", context_id=greeting.context_id, wait=False)
        async for event in events:
            if event.artifact_update.artifact.artifact_id == "answer":
                update = event.artifact_update
                chunks.append((update.artifact.parts[0].text, update.last_chunk))
                first_chunk_seen.set()
    assert resumed.id == asked.id
    assert chunks == [("All ", False), ("All done.", True)]


async def test_a_stopping_gateway_ends_its_streams_and_the_task_goes_on(dure):
    client = await connect(dure.http, streaming=True)
    async with aclosing(client.send_message(request("wait", "stall"))) as events:
        task_id = (await anext(events)).task.id
        await dure.stop("gateway")
        states = {event.status_update.status.state async for event in events}
    await dure.start("gateway")
    task = await client.get_task(a2a.GetTaskRequest(id=task_id))
    assert states | {task.status.state} == {State.TASK_STATE_WORKING}
