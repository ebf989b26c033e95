"""The worker follows its folder and the catalogue, with no restart."""

import json
import sys

import pytest

from dure.bus import Lifecycle
from dure.events.errors import Invalid
from dure.worker.service import serve
from tests.support.a2a_servers import remote_agent
from tests.support.model import Say, ScriptedModel
from tests.support.processes import dure
from tests.support.servers import free_port
from tests.support.stack import Stack
from tests.support.waiting import until

SERVICES = ("executor", "hub", "gateway", "worker")
MODULE = "from dure.sdk import agent\n\n@agent(name='{}')\nasync def run(task):\n    return {!r}\n"


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "내 agents"
    path.mkdir()
    return path


async def records(stack):
    return {record.card.name: record for record in await stack.client.agents()}


async def shows(stack, name, check):
    async def holds():
        return (record := (await records(stack)).get(name)) and check(record)

    await until(holds)


async def output(stack, agent, text="hello"):
    plan = {"steps": [{"id": "a", "agent": agent, "input": text}], "answer": "{{a.output}}"}
    result = await (await stack.client.submit(plan=plan)).result()
    assert result.status == "completed", result.error
    return result.answer


async def test_files_are_added_changed_and_deleted(settings, folder, caplog):
    path = folder / "greet.py"
    async with Stack(settings, *SERVICES, agents=[folder]) as stack:
        path.write_text(MODULE.format("greet", "first"))
        await shows(stack, "greet", lambda record: record.online)
        path.write_text("import dure\nthis is no Python")
        await until(lambda: "greet.py, line 2" in caplog.text)
        assert await output(stack, "greet") == "first"
        path.write_text(MODULE.format("greet", "second"))

        async def changed():
            return await output(stack, "greet") == "second"

        await until(changed)
        path.unlink()
        await shows(stack, "greet", lambda record: not record.online)


async def test_a_mistake_stops_the_start(settings, folder):
    for name in ("a.py", "b.py"):
        (folder / name).write_text(MODULE.format("twin", name))
    with pytest.raises(Invalid, match="Two agents are named 'twin'"):
        await serve(settings, Lifecycle(), [folder])
    (folder / "b.py").write_text(MODULE.format("lead", ""))
    async with Stack(settings, "hub"):
        with pytest.raises(Invalid, match=r"b\.py: The name 'lead' is Dure's own"):
            await serve(settings, Lifecycle(), [folder])


async def test_a_remote_agent_is_probed_and_its_card_refreshed(settings, folder):
    port = free_port()
    (folder / "far.yaml").write_text(f"a2a: {{url: 'http://127.0.0.1:{port}', probe_s: 0.1}}")
    async with Stack(settings, *SERVICES, agents=[folder]) as stack:
        assert not (await records(stack))["far"].online
        async with remote_agent(port) as app:
            await shows(stack, "far", lambda record: record.online and record.card.skills)
            app.state.script.sdk.card.description = "Now also translates."
            await shows(stack, "far", lambda record: "translates" in record.card.description)
            assert await output(stack, "far", "message hi") == "hi"
        await shows(stack, "far", lambda record: not record.online)


async def test_every_starter_works(settings, folder):
    from dure.cli.commands.agents_new import agents_new

    with ScriptedModel(Say("In short.")) as model:
        async with remote_agent() as app:
            for kind in ("python", "llm", "command", "a2a"):
                agents_new(f"새-{kind}", kind=kind, folder=folder, url=app.url)
            async with Stack(model.configure(settings), *SERVICES, agents=[folder]) as stack:
                kinds = ("python", "llm", "command", "a2a")
                outputs = [await output(stack, f"새-{kind}", "message hi") for kind in kinds]
    assert [text.strip() for text in outputs] == ["MESSAGE HI", "In short.", "2", "hi"]
    again = await dure(settings, "agents", "new", "새-llm", "--kind", "llm", "--folder", folder)
    assert again.returncode
    assert "exists" in again.stderr


async def test_an_operator_adds_and_removes_agents(settings, tmp_path):
    definition = tmp_path / "Reverse.YML"
    run = [sys.executable, "-c", "print(input()[::-1])"]
    definition.write_text(f"command: {{run: {json.dumps(run)}}}")
    async with Stack(settings, *SERVICES) as stack, remote_agent() as app:
        added = await dure(settings, "agents", "add", app.url, "--repeatable", "--json")
        assert added.returncode == 0, added.stderr
        printed = json.loads(added.stdout)
        assert (printed["online"], printed["card"]["repeatable"]) == (True, True)
        assert (
            await dure(settings, "agents", "add", definition)
        ).stdout == "Added Reverse. It is online.\n"
        await stack.stop("worker")
        await stack.start("worker")
        assert await output(stack, "Remote Reporter", "message hi") == "hi"
        assert (await output(stack, "Reverse")).strip() == "olleh"
        assert (await dure(settings, "agents", "remove", "Remote Reporter")).returncode == 0
        await stack.stop("worker")
        assert list(await records(stack)) == ["Reverse"]
        missing = await dure(settings, "agents", "add", f"http://127.0.0.1:{free_port()}")
    assert missing.returncode
    assert "Cannot reach http://127.0.0.1" in missing.stderr
