import asyncio
import os

import pytest
from msgspec.structs import replace

from dure.events.errors import Forbidden
from dure.events.files import Attempt, Chunk, GetChunk
from dure.events.limits import SUBMISSION_BYTES
from tests.support.gateway import Gate, chain, issue, serving, settled
from tests.support.stack import Stack
from tests.support.waiting import until


@pytest.fixture
async def stack(settings):
    async with serving(settings) as running:
        yield running


def problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()["detail"]


async def test_a_run_is_submitted_once_awaited_listed_and_timed(database):
    gate, trace = Gate(), "1" * 32
    async with serving(database) as stack:
        await stack.host(gate.agent)
        http = stack.http
        headers = {"Idempotency-Key": "order 7", "traceparent": f"00-{trace}-{'2' * 16}-01"}
        submission = chain("echo", "gate", text="안녕 \x00 🌾")
        first, again = [
            await http.post("/v1/runs", json=submission, headers=headers) for _ in range(2)
        ]
        run_id = first.json()["id"]
        assert (first.status_code, first.json()["trace_id"]) == (202, trace)
        assert again.json()["id"] == run_id

        await until(lambda: gate.tasks)
        assert (await http.get(f"/v1/runs/{run_id}?wait=0.05")).json()["status"] == "running"
        waiting = asyncio.create_task(http.get(f"/v1/runs/{run_id}?wait=60"))
        gate.opened.set()
        run = (await waiting).json()
        assert (run["status"], run["answer"]) == ("completed", "Through: 안녕 \x00 🌾")

        listed = await http.get("/v1/runs", params={"agent": "gate", "text": "안녕"})
        assert [run["id"] for run in listed.json()["runs"]] == [run_id]
        steps = (await http.get(f"/v1/runs/{run_id}/timeline")).json()["steps"]
        assert [part["phase"] for part in steps[1]["segments"]] == ["queued", "working"]
        agents = {a["name"]: a for a in (await http.get("/v1/agents")).json()["agents"]}
        assert (agents["gate"]["online"], agents["gate"]["success_rate"]) == (True, 1)
        assert agents["pay"]["success_rate"] is None


async def test_bad_requests_are_refused_with_the_place_and_the_fix(stack):
    http, plan = stack.http, {"steps": [{"id": "a", "agent": "echo", "inptu": "x"}]}
    assert "'input'" in problem(await http.post("/v1/runs", json={"plan": plan}), 422)
    assert "'text'" in problem(await http.post("/v1/runs", json={"txet": "hi"}), 422)
    assert "'echo'" in problem(await http.post("/v1/runs", json=chain("ecko")), 422)
    assert "'status'" in problem(await http.get("/v1/runs?stauts=failed"), 422)
    for body in (b"{", b"\xff\xfe", b'{"metadata": {"a": ' + b"[" * 100_000, b"[]", b""):
        assert problem(await http.post("/v1/runs", content=body), 422)
    assert "900,000" in problem(await http.post("/v1/runs", json={"text": "x" * 10**6}), 413)

    async def endless():
        for _ in range(3):
            yield b" " * (SUBMISSION_BYTES // 2)

    assert problem(await http.post("/v1/runs", content=endless()), 413)
    assert problem(await http.get("/v1/runs/nothing"), 404)
    assert problem(await http.get("/v1/runs/%00"), 422)
    assert problem(await http.get("/v2/runs"), 404)
    assert problem(await http.put("/v1/runs"), 405)
    marked = b'\xef\xbb\xbf{"plan": {"steps": [{"id": "a", "agent": "echo"}]}}\r\n'
    assert (await http.post("/v1/runs", content=marked)).status_code == 202


async def test_questions_and_unknown_outcomes_wait_in_the_inbox_until_settled(stack):
    http, alice = stack.http, await issue(stack, "alice")
    asking, paying = [await settled(http, chain(name), alice) for name in ("account", "pay")]
    assert asking["status"] == paying["status"] == "blocked"
    inbox = (await http.get("/v1/inbox")).json()["items"]
    assert [(len(item["questions"]), len(item["unknown"])) for item in inbox] == [(0, 1), (1, 0)]
    assert len((await http.get("/v1/inbox", headers=alice)).json()["items"]) == 1

    answers = f"/v1/runs/{asking['id']}/answers"
    assert "savings" in problem(await http.post(answers, json={"text": "gold"}, headers=alice), 422)
    await http.post(answers, json={"values": {"account": "savings"}}, headers=alice)
    resolution = {"step": "s0", "choice": "done", "output": "paid"}
    await http.post(f"/v1/runs/{paying['id']}/resolve", json=resolution)
    for run, answer in [(asking, "savings holds 1,200"), (paying, "paid")]:
        ended = await http.get(f"/v1/runs/{run['id']}?wait=60", headers=alice)
        assert ended.json()["answer"] == answer
    assert (await http.get("/v1/inbox")).json()["items"] == []
    rated = await http.post(f"/v1/runs/{asking['id']}/feedback", json={"good": True}, headers=alice)
    assert rated.status_code == 200


async def test_a_canceled_run_can_be_retried(stack):
    gate = Gate()
    await stack.host(gate.agent)
    run = f"/v1/runs/{(await stack.http.post('/v1/runs', json=chain('gate'))).json()['id']}"
    await stack.http.post(f"{run}/cancel")
    assert (await stack.http.get(f"{run}?wait=60")).json()["status"] == "canceled"
    gate.opened.set()
    await stack.http.post(f"{run}/retry")
    assert (await stack.http.get(f"{run}?wait=60")).json()["status"] == "completed"


async def test_a_message_that_answers_a_question_gives_the_run_it_resumed(stack):
    await stack.start("classifier")
    messages = "/v1/conversations/team/7/messages"
    asking = (await stack.http.post(f"{messages}?wait=60", json=chain("account"))).json()
    resumed = (await stack.http.post(f"{messages}?wait=60", json={"text": "savings"})).json()
    assert (resumed["id"], resumed["answer"]) == (asking["id"], "savings holds 1,200")
    said = (await stack.http.get(messages)).json()["runs"]
    assert [run["request"] for run in said] == ["hello", "savings"]
    assert (await stack.http.get(f"{messages}?user=kim")).json()["runs"] == []


async def test_memory_scopes_search_and_the_board(stack):
    http = stack.http
    await http.post("/v1/memory", json={"text": "Likes tea", "user": "kim"})
    assert "is empty" in problem(await http.delete("/v1/memory?user=kim&text="), 422)
    assert (await http.get("/v1/memory?user=kim")).json() == {"facts": ["Likes tea"]}
    assert (await http.get("/v1/memory")).json() == {"facts": []}
    assert (await http.delete("/v1/memory?user=kim")).json() == {"facts": []}
    assert (await http.put("/v1/scopes/repo/main", json={"revision": "abc"})).status_code == 204

    found = await http.get("/v1/agents", params={"text": "what is my account balance"})
    assert found.json()["agents"][0]["name"] == "account"
    assert (await http.post("/v1/agents", json={"card": {"name": "spare"}})).status_code == 201
    assert (await http.delete("/v1/agents/spare")).status_code == 204

    await settled(http, chain("editor", text="The harvest"))
    board = (await http.get("/v1/teams/desk/board")).json()
    assert (board["lead"], board["members"]) == ("editor", ["editor", "reporter"])
    assert [(t["subject"], t["assignee"], t["status"], t["result"]) for t in board["tasks"]] == [
        ("The harvest", "reporter", "done", "Story: The harvest")
    ]
    assert "'desk'" in problem(await http.get("/v1/teams/dek/board"), 404)


async def test_files_go_up_through_an_agent_and_down_again(stack):
    http, data = stack.http, os.urandom(600_000).hex().encode()
    raw = (await http.post("/v1/files", params={"name": "메모 1.txt"}, content=data)).json()
    form = (await http.post("/v1/files", files={"file": ("메모 1.txt", data)})).json()
    assert (raw, raw["media_type"]) == (form, "text/plain")
    run = await settled(http, chain("copy", files=[raw["id"]]))
    copied = await http.get(f"/v1/files/{run['steps'][0]['files'][0]['id']}")
    assert copied.content == data.upper()
    assert copied.headers["content-disposition"].endswith("copy-%EB%A9%94%EB%AA%A8%201.txt")
    assert "name=" in problem(await http.post("/v1/files", content=b"x"), 422)


async def test_an_agent_reaches_only_the_files_of_its_current_attempt(stack):
    gate, bus = Gate(), stack.bus
    await stack.host(gate.agent)
    given, other = [await stack.client.upload(name.encode(), name) for name in ("given", "other")]
    run = await stack.client.submit(**chain("gate"), files=[given])
    await until(lambda: gate.tasks)

    async def fetch(agent, file, attempt=1):
        call = GetChunk(file.id, 0, Attempt(run.id, "s0", attempt))
        return (await bus.call(bus.subjects.agent_files(agent), call, Chunk)).data

    assert await fetch("gate", given) == b"given"
    for arguments in [("gate", other), ("echo", given), ("gate", given, 2)]:
        with pytest.raises(Forbidden):
            await fetch(*arguments)
    gate.opened.set()
    await run.result()
    with pytest.raises(Forbidden):
        await fetch("gate", given)


async def test_a_dead_letter_is_listed_resent_and_discarded(stack):
    async def letters():
        return (await stack.http.get("/v1/dead-letters")).json()["dead_letters"]

    await stack.bus.jetstream.publish(stack.bus.subjects.submit("alice"), b"not json \xff")
    (letter,) = await until(letters)
    assert letter["payload"] == "not json \\xff"
    resent = await stack.http.post(f"/v1/dead-letters/{letter['id']}/resend")
    assert resent.status_code == 204
    (again,) = await until(letters)
    assert again["at"] > letter["at"]
    await stack.http.delete(f"/v1/dead-letters/{again['id']}")
    assert await letters() == []


async def test_overload_is_refused_and_nothing_accepted_is_lost(settings):
    async with serving(replace(settings, backlog_max=3, file_bytes=1_000)) as stack:
        assert "file_bytes" in problem(
            await stack.http.post("/v1/files?name=a", content=b"x" * 1_001), 413
        )
        await stack.stop("executor")
        sending = [
            asyncio.create_task(stack.http.post("/v1/runs?wait=60", json=chain("echo")))
            for _ in range(8)
        ]
        await until(lambda: sum(task.done() for task in sending) >= 5)
        await stack.start("executor")
        responses = await asyncio.gather(*sending)
        refused = [response for response in responses if response.status_code != 202]
        assert {(r.status_code, r.headers["retry-after"]) for r in refused} == {(429, "1")}
        taken = [r.json()["status"] for r in responses if r.status_code == 202]
        assert set(taken) == {"completed"}
        assert len((await stack.http.get("/v1/runs")).json()["runs"]) == len(taken)


async def test_one_principal_over_its_rate_does_not_slow_another(settings):
    async with serving(replace(settings, rate_per_s=1)) as stack:
        alice = await issue(stack, "alice")
        burst = await asyncio.gather(
            *(stack.http.post("/v1/runs", json=chain("echo")) for _ in range(10))
        )
        assert {response.status_code for response in burst} == {202, 429}
        assert (await settled(stack.http, chain("echo"), alice))["status"] == "completed"


async def test_probes_need_no_key_and_a_token_is_generated_if_none_is_set(settings):
    async with Stack(replace(settings, token=None), "gateway") as stack:
        for path in ("/healthz", "/readyz", "/openapi.json"):
            assert (await stack.http.get(path)).status_code == 200
        assert 'dure_http_responses_total{status="200"}' in (await stack.http.get("/metrics")).text
        kept = settings.data_dir / "token"
        assert kept.stat().st_mode & 0o077 == 0
        headers = {"Authorization": f"Bearer {kept.read_text().strip()}"}
        assert (await stack.http.get("/v1/keys", headers=headers)).status_code == 200
