"""Each limit refuses clearly, in processes whose memory and processor time are capped."""

import asyncio
import json
import sys

import psutil
import pytest
import pytest_asyncio
from msgspec.structs import replace

from dure.events import limits
from dure.events.base import encode
from dure.events.commands import run_id_for
from dure.sdk import DureError, Task, agent
from tests.support.plans import finish, start
from tests.support.processes import Processes
from tests.support.stack import Stack, fresh_settings
from tests.support.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

GROWTH_BYTES = 500 * 1024**2
CPU_S = 10
FILE_BYTES = 1_000_000
RATE_PER_S = 20


def nested(levels):
    return json.loads("[" * levels + "1" + "]" * levels)


@agent(repeatable=True)
async def make(task: Task):
    """Makes a value of the size that it is asked for."""
    kind, size = task.data
    if kind == "file":
        return (await task.upload(bytes(size))).size
    if kind == "pages":
        return [f"{number} {'x' * 1_000}" for number in range(size)]
    return {"text": "x".__mul__, "list": [0].__mul__, "nest": nested}[kind](size)


@agent(repeatable=True)
async def measure(task: Task):
    """Says how much it was sent."""
    return len(encode(task.step))


@agent(repeatable=True)
async def hang(task: Task):
    """Never ends."""
    await asyncio.Event().wait()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def deployment(nats_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    settings = fresh_settings(nats_url, folder, file_bytes=FILE_BYTES, rate_per_s=RATE_PER_S)
    async with Processes(settings) as processes:
        replicas = await processes.start("executor", "gateway")
        async with Stack(replace(settings, worker_slots=8), "hub", "finalizer") as stack:
            await stack.host(make, measure, hang)
            yield stack, [psutil.Process(replica.pid) for replica in replicas]


@pytest.fixture
def stack(deployment):
    """Linux ends a service that passes its caps. Elsewhere, only the time is compared."""
    stack, services = deployment
    before = [sum(service.cpu_times()[:2]) for service in services]
    for service, used_s in zip(services, before, strict=True):
        if sys.platform == "linux":
            memory = service.memory_full_info().data + GROWTH_BYTES
            service.rlimit(psutil.RLIMIT_DATA, (memory, psutil.RLIM_INFINITY))
            service.rlimit(psutil.RLIMIT_CPU, (int(used_s) + CPU_S, psutil.RLIM_INFINITY))
    yield stack
    for service, used_s in zip(services, before, strict=True):
        assert service.status() != psutil.STATUS_ZOMBIE
        assert sum(service.cpu_times()[:2]) - used_s < CPU_S


def step(name="a", agent="measure", **fields):
    return {"id": name, "agent": agent, "on_failure": "abort"} | fields


def plan(*steps):
    return {"plan": {"steps": list(steps)}}


async def over_sdk(stack, submission):
    with pytest.raises(DureError) as refusal:
        await stack.client.submit(**submission)
    return str(refusal.value)


async def over_http(stack, submission):
    response = await stack.http.post("/v1/runs", json=submission)
    assert response.status_code in (413, 422)
    return response.json()["detail"]


async def over_bus(stack, submission):
    subjects = stack.bus.subjects
    updates = await stack.bus.nats.subscribe(subjects.updates("shop", run_id_for("shop", "big")))
    await stack.bus.nats.publish(subjects.submit("shop"), encode(submission | {"id": "big"}))
    update = json.loads((await updates.next_msg(60)).data)
    await updates.unsubscribe()
    return update["problem"]["detail"]


REFUSED = {
    "request": ({"text": "x" * limits.SUBMISSION_BYTES}, "900,000"),
    "plan": (plan(*(step(f"s{n}") for n in range(limits.PLAN_STEPS + 1))), "limit is 10,000"),
    "input": (plan(step(input=nested(limits.NESTING_LEVELS + 1))), "32 levels"),
    "metadata": (plan(step()) | {"metadata": {"a": nested(500)}}, "32 levels"),
    "schema": (plan(step(check={"schema": {"enum": nested(500)}})), "32 levels"),
    "files": ({"text": "x", "files": ["f"] * (limits.FILES_PER_SUBMISSION + 1)}, "<= 100"),
    "name": ({"text": "x", "user": "u" * (limits.NAME_CHARS + 1)}, "<= 200"),
    "pipeline": ({"text": "x", "pattern": ",".join(["market"] * 21)}, "at most 20"),
}


@pytest.mark.parametrize("door", [over_sdk, over_http, over_bus])
@pytest.mark.parametrize("what", REFUSED)
async def test_a_submission_past_a_limit_is_refused(stack, what, door):
    submission, words = REFUSED[what]
    assert words in await door(stack, submission)


async def test_endless_nesting_is_refused(stack):
    body = b'{"text": "x", "metadata": {"a": %b}}' % (b"[" * 400_000 + b"]" * 400_000)
    assert (await stack.http.post("/v1/runs", content=body)).status_code == 422


LONG = "x" * 800_000
FAILING = {
    "expansion": ([step(input="{{request}}" * 5_000)], "32,000,000 characters"),
    "expansion in a list": ([step(input=["{{request}}"] * 5_000)], "32,000,000 characters"),
    "items": (
        [step("a", "make", input=["list", 10_001]), step("b", for_each="{{a.output}}")],
        "10,001 items; the limit is 10,000",
    ),
    "repeated step": (
        [step(for_each=[0] * 10_000, input="y" * 50_000)],
        "32,000,000 characters",
    ),
    "output": ([step("a", "make", input=["text", limits.OUTPUT_BYTES])], "limit is 32,000,000"),
    "deep output": ([step("a", "make", input=["nest", 500])], "128 levels"),
    "output file": ([step("a", "make", input=["file", FILE_BYTES + 1])], "1,000,000"),
    "slow check": (
        [step("a", "make", input=["text", 64], check={"pattern": "(x+)+y"})],
        "could not be checked",
    ),
}


@pytest.mark.parametrize("what", FAILING)
async def test_a_step_past_a_limit_fails(stack, what):
    steps, words = FAILING[what]
    result = await finish(stack, *steps, fields={"text": LONG})
    assert result.status == "failed"
    assert words in result.error


async def test_a_file_past_the_limit_is_refused(stack):
    async def endless():
        for _ in range(64):
            yield bytes(FILE_BYTES)

    assert (await stack.client.upload(bytes(FILE_BYTES))).size == FILE_BYTES
    with pytest.raises(DureError, match="1,000,000"):
        await stack.client.upload(bytes(FILE_BYTES + 1))
    assert (await stack.http.post("/v1/files?name=big", content=endless())).status_code == 413


async def test_a_flood_is_told_to_slow_down(stack):
    key = (await stack.http.post("/v1/keys", json={"principal": "flood"})).json()["token"]
    headers = {"Authorization": f"Bearer {key}"}

    async def refusals():
        posts = [stack.http.post("/v1/runs", json=plan(step()), headers=headers) for _ in range(50)]
        return [one for one in await asyncio.gather(*posts) if one.status_code != 202]

    for refusal in await until(refusals):
        assert (refusal.status_code, refusal.json()["code"]) == (429, "rate_limited")
        assert "Retry-After" in refusal.headers
    assert (await stack.http.post("/v1/runs", json=plan(step()))).status_code == 202


async def test_a_wide_run_of_large_inputs_is_not_rendered_all_at_once(stack):
    wide = step("a", "hang", for_each=list(range(2_000)), input="{{item}} {{request}}")
    run = await start(stack, wide, fields={"text": LONG})
    assert (await run.cancel()).status == "canceled"
    assert (await finish(stack, step())).status == "completed"


async def test_ten_times_the_items_move_ten_times_the_bytes(stack):
    async def moved(count):
        pages = step("a", "make", input=["pages", count])
        return sum((await finish(stack, pages, step("b", for_each="{{a.output}}"))).steps[1].output)

    assert await moved(100) < 11 * await moved(10)


async def test_a_slow_pattern_of_a_field_does_not_hold_the_executor(stack):
    run = await start(stack, step("a", "user", fields=[{"name": "x", "pattern": r"(\w+\s?)+"}]))
    await run.wait()
    with pytest.raises(DureError, match="text that matches"):
        await run.answer("Alexander the Great of Macedonia and Persia!x")
    assert (await run.answer("Alexander")).status == "completed"
