"""A worker is killed during each turn of a remote task, and the remote agent sees one task."""

import sys

import pytest
from msgspec.structs import replace

from dure.events.base import encode
from tests.support.a2a_servers import RemoteProcess, old_python, task_recorded
from tests.support.processes import Processes
from tests.support.stack import Stack
from tests.support.waiting import until

SECRET = "s3cret-of-the-remote"
PLAN = {"steps": [{"id": "a", "agent": "far", "input": "report"}], "answer": "{{a.output}}"}


@pytest.fixture(params=["1.x", "0.3"])
def python(request):
    return sys.executable if request.param == "1.x" else old_python(request.config.cache)


async def test_a_multi_turn_task_with_a_file_survives_its_workers(settings, python, tmp_path):
    settings = replace(settings, lease_s=2.0, attempts=10)
    notes, definition = tmp_path / "notes.txt", tmp_path / "far.yaml"
    notes.write_text("quiet")
    async with (
        RemoteProcess(python, tmp_path / "remote.log") as remote,
        Stack(settings, "executor", "hub", "gateway") as stack,
        Processes(settings, [definition], FAR_TOKEN=SECRET) as processes,
    ):
        definition.write_text(f"a2a: {{url: '{remote.url}', token: 'env:FAR_TOKEN', poll_s: 0.2}}")
        await remote.holds(0)
        (worker,) = await processes.start("worker")
        run = await stack.client.submit("report", plan=PLAN, files=[notes])

        async def kill_worker_while_remote_holds(turn):
            await remote.holds(turn)
            await task_recorded(settings, run)
            attempt = (await run.read()).steps[0].attempt
            await worker.restart()

            async def attached():
                step = (await run.read()).steps[0]
                return step.attempt > attempt and step.status == "working"

            await until(attached)
            await remote.release()

        await kill_worker_while_remote_holds(1)
        (question,) = await until(lambda: questions(run))
        assert [field.name for field in question.fields] == ["currency", "days"]
        await run.answer(values={"currency": "KRW", "days": 3})
        await kill_worker_while_remote_holds(2)
        result = await run.result()

        assert result.answer == "notes.txt in currency: KRW\ndays: 3", result.error
        (file,) = result.steps[0].files
        assert [chunk async for chunk in stack.client.download(file)] == [b"QUIET"]
        first, second = (await remote.seen())["messages"]
        assert (first["task"], first["context"]) == (second["task"], second["context"])
        assert result.trace_id in first["traceparent"]
        assert second["authorization"] == f"Bearer {SECRET}"
        assert SECRET not in encode(await run.journal()).decode() + worker.log


async def questions(run):
    return (await run.read()).questions
