import json

import pytest
from msgspec.structs import replace

from dure.cli import checkup
from dure.sdk import agent
from dure.settings import ConfigError
from tests.support.in_process import dure
from tests.support.model import ScriptedModel
from tests.support.servers import free_port
from tests.support.stack import Stack
from tests.support.traces import Receiver
from tests.support.waiting import until


@agent(repeatable=True)
async def shout(task):
    """Writes a text in capitals."""
    return task.input.upper()


async def examined(settings):
    return {f.part: f"{f.status} {f.detail}" for f in await checkup.examine(settings)}


async def test_a_sound_deployment_passes(stack):
    await stack.host(shout)
    with ScriptedModel("OK") as model, Receiver() as receiver:
        done = await dure(model.configure(stack.settings), "doctor", "--json", **receiver.env)
    assert done.returncode == 0, done.stdout + done.stderr
    statuses = {check["part"]: check["status"] for check in json.loads(done.stdout)["checks"]}
    assert statuses.pop("hub") == "warn"  # search has no embeddings here
    assert set(statuses.values()) == {"ok"}
    assert {"bus", "store", "model", "agents", "traces", "planner", "gateway"} <= set(statuses)


async def test_with_nothing_running_each_line_names_its_fix(settings):
    nowhere = f"127.0.0.1:{free_port()}"
    broken = replace(
        settings,
        nats_url=f"nats://dure:hidden@{nowhere}",
        database_url=f"postgresql://dure:hidden@{nowhere}/dure",
        model="small",
        model_url=f"http://{nowhere}/v1",
    )
    done = await dure(broken, "doctor")
    assert (done.returncode, done.stderr) == (1, "")
    for fix in ("DURE_NATS_URL", "DURE_DATABASE_URL", "DURE_MODEL_URL", "DURE_URL"):
        assert fix in done.stdout
    assert "hidden" not in done.stdout


async def test_missing_services_offline_agents_and_wrong_keys_are_named(settings):
    async with Stack(settings, "executor", "hub", "gateway") as stack:
        await (await stack.host(shout)).remove("shout")

        async def offline():
            return not (await stack.client.agents())[0].online

        await until(offline)
        with ScriptedModel() as model:
            found = await examined(replace(model.configure(settings), model_key="old", token="old"))
    assert found["executor"].startswith("ok")
    assert "dure serve planner" in found["planner"]
    assert "offline: shout" in found["agents"]
    assert "DURE_MODEL_KEY" in found["model"]
    assert "DURE_TOKEN" in found["gateway"]


async def test_another_database_gets_the_bus_only_by_adopting_it(settings, postgres_settings):
    async with Stack(settings, "executor", "hub"):
        with pytest.RaisesGroup(pytest.RaisesExc(ConfigError, match="belongs to another database")):
            async with Stack(postgres_settings, "executor"):
                pass
        assert "another database" in (await examined(postgres_settings))["deployment"]
        refused = await dure(postgres_settings, "provision", "--adopt")
        assert "An executor is serving" in refused.stderr
    assert (await dure(postgres_settings, "provision", "--adopt")).returncode == 0
    async with Stack(replace(postgres_settings, provision=False), "executor", "hub") as stack:
        await stack.host(shout)
        plan = {"steps": [{"id": "a", "agent": "shout"}], "answer": "{{a.output}}"}
        assert (await (await stack.client.submit("mine", plan=plan)).result()).answer == "MINE"
