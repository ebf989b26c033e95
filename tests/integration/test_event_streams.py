import asyncio
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from dure.events.facts import RunEnded
from dure.store.db import open_store
from dure.store.runs import read_journal
from tests.support.gateway import Gate, chain, events, issue, serving, settled
from tests.support.servers import free_port
from tests.support.stack import Stack
from tests.support.waiting import until


@pytest.fixture
async def replicas(settings):
    """A whole stack, and a second gateway beside it."""
    port = free_port()
    beside = replace(settings, port=port, url=f"http://127.0.0.1:{port}")
    async with serving(settings) as stack, Stack(beside, "gateway") as other:
        yield stack, other


async def read_until(http, path, last_id, done):
    """The events up to the one that `done` picks, or to the stream's end."""
    seen = []
    headers = {"Last-Event-ID": last_id} if last_id else {}
    async with (
        http.stream("GET", path, headers=headers) as response,
        aclosing(events(response)) as stream,
    ):
        async for event_id, event in stream:
            seen += [(event_id, event)] if event_id else []
            if done(event):
                break
    return seen


async def journals(settings, *run_ids):
    """The run and seq of each fact up to each run's end."""
    told = []
    async with open_store(settings) as store:
        for run_id in run_ids:
            facts = await read_journal(store, run_id)
            end = max(fact.seq for fact in facts if isinstance(fact, RunEnded))
            told += [(run_id, seq) for seq in range(1, end + 1)]
    return told


async def test_a_stream_cut_by_a_stopping_gateway_resumes_on_another(replicas, settings):
    (stack, other), gate = replicas, Gate()
    await stack.host(gate.agent)
    run = await stack.client.submit(**chain("echo", "gate", *["echo"] * 20))
    path, seen = f"/v1/runs/{run.id}/events", []
    async with other.http.stream("GET", path) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        async for event_id, event in events(response):
            seen.append((event_id, event))
            if (event["type"], event.get("step")) == ("step.requested", "s1"):
                await other.stop("gateway")
    gate.opened.set()
    seen += await read_until(stack.http, path, seen[-1][0], lambda _: False)

    assert [(event["run"], int(seq)) for seq, event in seen] == await journals(settings, run.id)
    await run.feedback(good=True)
    assert await read_until(stack.http, path, None, lambda _: False) == seen
    assert (await stack.http.get(path, headers={"Last-Event-ID": seen[-1][0]})).status_code == 204


async def test_a_stream_that_changes_gateway_after_every_event_misses_none(replicas, settings):
    run = await replicas[0].client.submit(**chain(*["echo"] * 5))
    seen = []
    while not seen or seen[-1][1]["type"] != "run.ended":
        http, last = replicas[len(seen) % 2].http, seen and seen[-1][0]
        seen += await read_until(http, f"/v1/runs/{run.id}/events", last, lambda _: True)
    assert [(event["run"], event["seq"]) for _, event in seen] == await journals(settings, run.id)


async def test_progress_is_live_and_a_checkpoint_stays_private(replicas):
    (stack, other), gate = replicas, Gate()
    await stack.host(gate.agent)
    run = await stack.client.submit(**chain("gate"))
    (task,) = await until(lambda: gate.tasks)
    await task.save({"secret": "s3cr3t"})
    seen = []
    async with other.http.stream("GET", f"/v1/runs/{run.id}/events") as response:
        async for event_id, event in events(response):
            seen.append(event)
            if event["type"] == "step.checkpoint":
                task.write("Half way")
            elif event["type"] == "step.progress" and event.get("text"):
                assert (event_id, event["text"]) == (None, "Half way")
                gate.opened.set()
    assert seen[-1]["status"] == "completed"
    assert "s3cr3t" not in str(seen)


async def test_a_conversation_stream_covers_past_and_future_runs(replicas, settings):
    (stack, other), path = replicas, "/v1/conversations/talk/events"
    first = await settled(stack.http, chain("echo", conversation_id="talk"))
    await settled(stack.http, chain("echo", conversation_id="talk", user="kim"))
    seen = await read_until(stack.http, path, None, lambda e: e["type"] == "step.done")

    async with (
        other.http.stream("GET", path, headers={"Last-Event-ID": seen[-1][0]}) as response,
        aclosing(events(response)) as stream,
    ):
        async for event_id, event in stream:
            seen.append((event_id, event))
            if (event["run"], event["type"]) == (first["id"], "run.ended"):
                second = await stack.client.submit(**chain("account", conversation_id="talk"))
            elif event["type"] == "question.asked":
                break
    await second.answer("savings")
    seen += await read_until(stack.http, path, seen[-1][0], lambda e: e["type"] == "run.ended")

    expected = await journals(settings, first["id"], second.id)
    assert [(event["run"], event["seq"]) for _, event in seen] == expected
    later = await read_until(stack.http, f"{path}?since={second.view.created_at}", None, bool)
    assert later[0][1]["run"] == second.id
    assert (await stack.http.get(path, headers={"Last-Event-ID": "7"})).status_code == 422


async def test_a_key_that_is_revoked_learns_nothing_more_on_what_it_has_open(settings):
    gate = Gate()
    async with serving(settings, agents=[gate.agent]) as stack:
        http, leaked = stack.http, await issue(stack, "shop")
        [key] = (await http.get("/v1/keys")).json()["keys"]
        sent = chain("gate", conversation_id="talk")
        waiting = asyncio.create_task(http.post("/v1/runs?wait=30", json=sent, headers=leaked))
        await until(lambda: gate.tasks)
        async with http.stream("GET", "/v1/conversations/talk/events", headers=leaked) as response:
            await http.delete(f"/v1/keys/{key['id']}")
            gate.opened.set()
            async with aclosing(events(response)) as stream:
                async for _, event in stream:
                    assert "Through" not in str(event)
        assert event["code"] == "unauthorized"
        assert (await waiting).status_code == 401
