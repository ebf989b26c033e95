"""What `dure up` gives other programs: a login to the bus, and metrics."""

import json
import stat

import httpx
import nats
import pytest
from prometheus_client.parser import text_string_to_metric_families

from dure.cli.local.nats_server import prepare_nats
from dure.settings import Settings
from tests.e2e.test_up import AGENT, Up
from tests.support import in_process
from tests.support.processes import DURE, dure, environment
from tests.support.servers import Process, free_port
from tests.support.waiting import until

PLAN = {"steps": [{"id": "a", "agent": "shout"}], "answer": "{{a.output}}"}


class UpForShop(Up):
    def __init__(self, settings, agents):
        self.running_file = settings.running_file
        command = [*DURE, "up", "--agents", agents, "--port", free_port(), "--caller", "shop"]
        Process.__init__(self, command, agents.parent / "up.log", env=environment(settings))


@pytest.fixture
def local(tmp_path):
    return Settings(data=str(tmp_path / "my data"), embedding_model="none")


@pytest.fixture
async def up(local, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    process = UpForShop(local, tmp_path / "agent.py")
    try:
        process.url = (await process.start())["url"]
        yield process
    finally:
        if process.alive:
            process.terminate()


def logins(settings):
    return json.loads((settings.data_dir / "callers.json").read_text())


async def test_a_caller_gets_its_results_and_speaks_only_as_itself(local, up):
    refusals = []

    async def on_error(error):
        refusals.append(str(error))

    assert stat.S_IMODE((local.data_dir / "callers.json").stat().st_mode) == 0o600
    shop = await nats.connect(
        logins(local)["shop"], inbox_prefix="_INBOX.dure.shop", error_cb=on_error
    )
    try:
        stream = shop.jetstream(timeout=60)
        await stream.account_info()
        await stream.publish("dure.submit.shop", json.dumps({"text": "hi", "plan": PLAN}).encode())
        results = await stream.pull_subscribe("dure.results.shop", "shop", stream="dure-results")
        [result] = await results.fetch(1, 60)
        assert json.loads(result.data)["answer"] == "HI"

        await shop.publish("dure.submit.operator", b"{}")
        await until(lambda: any("dure.submit.operator" in refusal for refusal in refusals))
    finally:
        await shop.close()


def test_a_caller_keeps_its_password_until_it_is_left_out(local):
    def passwords(*callers):
        prepare_nats(local, callers)
        return {name: url.partition("@")[0] for name, url in logins(local).items()}

    local.data_dir.mkdir()
    first = passwords("shop", "bank")
    assert passwords("shop") == {"shop": first["shop"]}
    assert passwords("bank")["bank"] != first["bank"]


@pytest.mark.parametrize("name", ["operator", "dure", "*", "a.b"])
async def test_a_caller_cannot_have_a_name_that_reaches_further(local, name):
    refused = await in_process.dure(local, "up", "--caller", name)
    assert refused.returncode == 2
    assert "cannot name a caller" in refused.stderr


async def test_another_bus_gets_its_callers_from_permissions(settings):
    refused = await in_process.dure(settings, "up", "--caller", "shop")
    assert refused.returncode == 2
    assert "dure permissions --caller" in refused.stderr


async def test_metrics_count_for_every_process_and_over_its_restart(local, up):
    async def counted():
        async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
            page = (await http.get(f"{up.url}/metrics")).text
        families = text_string_to_metric_families(page)
        found = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
        wanted = ("dure_runs_total", "accepted"), ("dure_attempt_seconds_count", "shout")
        return [found.get(key, 0) for key in wanted]

    async def reaches(count):
        async def has():
            runs, attempts = await counted()
            return runs == count <= attempts  # Under load, a step may lose its lease once.

        await until(has)
        assert await has(), "a scrape added what an earlier one had added"

    plan = local.data_dir / "plan.json"
    plan.write_text(json.dumps(PLAN))
    assert (await dure(local, "run", plan, "one")).stdout == "ONE\n"
    await reaches(1)

    [worker] = (each for each in up.descendants() if "worker" in each.cmdline())
    worker.kill()
    assert (await dure(local, "run", plan, "two")).stdout == "TWO\n"
    await reaches(2)
