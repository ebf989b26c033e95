"""Odd text passes through both databases, by every door, and stops no run."""

import asyncio
import json

import pytest

from dure.events.commands import run_id_for
from dure.sdk import Ask, DureError, Fail, Output, Task, Wait, agent
from tests.support.plans import finish, start
from tests.support.stack import Stack

ODD = "a\x00b \ud83d 👩‍👩‍👧 한글 {{request}} '\"\\ %s"
KEPT = ODD.replace("\ud83d", "\ufffd")
NAME = "민지 👩‍👩‍👧 \ud83d *.>%'"
KEPT_NAME = NAME.replace("\ud83d", "\ufffd")
ECHO = {"steps": [{"id": "말", "agent": "메아리 🦜"}]}


@agent(name="메아리 🦜", repeatable=True)
async def echo(task: Task):
    """Says its input again."""
    return task.data


@agent(repeatable=True)
async def odd(task: Task):
    """Puts odd text wherever an agent can."""
    task.progress(ODD)
    task.write(ODD)
    task.remember(ODD)
    if task.input == "child":
        raise Fail(ODD)
    if not task.answers:
        return Ask(ODD, checkpoint={ODD: ODD})
    task.delegate("child", key=ODD, title=ODD)
    task.delegate("child", ODD, key="stranger")
    if not task.delegates:
        return Wait(all=True)
    file = await task.upload(b"", ODD)
    value = [task.checkpoint, task.answers["answer"], task.delegates[KEPT].error]
    return Output(value, summary=ODD, files=[file], revision=ODD)


@agent(repeatable=True)
async def fail(task: Task):
    """Fails with its input as the reason."""
    raise ValueError(task.input)


@agent
async def count(task: Task):
    """Reports numbers where text is expected."""
    task.progress(0.5)
    task.write(5)
    await task.save(float("nan"))
    return ""


@pytest.fixture
async def stack(database):
    async with Stack(database) as running:
        await running.host(echo, odd, fail, count)
        yield running


async def by_sdk(stack, submission):
    result = await (await stack.client.submit(**submission)).result()
    return (await stack.http.get(f"/v1/runs/{result.id}")).json()


async def by_bus(stack, submission):
    subjects = stack.bus.subjects
    run_id = run_id_for("shop", submission["id"])
    updates = await stack.bus.nats.subscribe(subjects.updates("shop", run_id))
    await stack.bus.nats.publish(subjects.submit("shop"), json.dumps(submission).encode())
    while "ended_at" not in (run := json.loads((await updates.next_msg(60)).data)["run"]):
        pass
    return run


async def by_http(stack, submission):
    response = await stack.http.post("/v1/runs?wait=60", content=json.dumps(submission))
    assert response.status_code == 202, response.text
    return response.json()


async def test_what_callers_send(stack):
    for door in (by_sdk, by_bus, by_http):
        names = {"id": f"{NAME}{door.__name__}", "user": NAME, "conversation_id": NAME}
        run = await door(stack, {"text": ODD, "plan": ECHO, "metadata": {ODD: [ODD, ""]}, **names})
        assert (run["status"], run["answer"], run["request"]) == ("completed", KEPT, KEPT)
        assert (run["metadata"], run["user"]) == ({KEPT: [KEPT, ""]}, KEPT_NAME)

        empty = await door(stack, {"id": door.__name__, "text": "", "plan": ECHO})
        assert (empty["status"], empty["answer"]) == ("completed", "")

        spoken = {"id": f"say-{door.__name__}", "text": f"Say this input again: {ODD}"}
        planned = await door(stack, names | spoken | {"agents": [echo.card.name]})
        assert planned["status"] == "completed"

    listed = await stack.http.get("/v1/runs", params={"user": KEPT_NAME, "text": "한글"})
    assert len(listed.json()["runs"]) == 6
    with pytest.raises(DureError, match="not empty"):
        await stack.client.submit(" ")
    with pytest.raises(DureError, match="user"):
        await stack.client.submit("hello", user="a\x00b")
    assert (await stack.http.get("/v1/dead-letters")).json() == {"dead_letters": []}


async def test_what_agents_say(stack):
    step = {"id": "a", "agent": "odd", "title": ODD, "scope": "{{request}}", "action": "\x00"}
    run = await start(stack, step, fields={"text": "\x00", "user": NAME})
    assert (await run.wait()).questions[0].text == KEPT
    await run.answer(values={"answer": ODD})
    result = await run.result()
    assert result.status == "completed"
    assert result.steps[0].output == [{KEPT: KEPT}, KEPT, KEPT]
    assert result.steps[0].summary == KEPT
    assert await stack.client.recall(NAME) == [KEPT]
    assert (await stack.http.get(f"/v1/runs/{run.id}/timeline")).status_code == 200
    assert (await stack.http.get(f"/v1/files/{result.files[0].id}")).status_code == 200

    reasons = (ODD, "")
    steps = [{"id": "a", "agent": "fail", "attempts": 1, "on_failure": "abort"}]
    failed = [finish(stack, *steps, fields={"text": reason}) for reason in reasons]
    errors = [result.steps[0].error for result in await asyncio.gather(*failed)]
    assert errors == [f"ValueError: {KEPT}", "ValueError"]

    assert (await finish(stack, {"id": "a", "agent": "count"})).status == "completed"


async def test_what_people_answer_and_have_remembered(stack):
    async def over_sdk(run):
        await run.answer(ODD)

    async def over_bus(run):
        command = json.dumps({"type": "run.answer", "run": run.id, "text": ODD})
        await stack.bus.nats.request(stack.bus.subjects.commands("operator"), command.encode(), 60)

    async def over_http(run):
        await stack.http.post(f"/v1/runs/{run.id}/answers", content=json.dumps({"text": ODD}))

    for answer in (over_sdk, over_bus, over_http):
        run = await start(stack, {"id": "a", "agent": "user", "input": "Say something"})
        await run.wait()
        with pytest.raises(DureError, match="not a clear answer"):
            await run.answer("")
        await answer(run)
        assert (await run.read()).answer == KEPT

    await run.feedback(False, comment=ODD)
    waiting = await start(stack, {"id": "a", "agent": "user", "input": ""})
    assert (await waiting.cancel(ODD)).error == KEPT

    stored = await stack.http.post("/v1/memory", content=json.dumps({"text": ODD, "user": NAME}))
    assert stored.json() == {"facts": [KEPT]}
    assert await stack.client.remember(ODD, NAME) == [KEPT]
    assert await stack.client.forget(ODD, NAME) == []
