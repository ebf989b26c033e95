"""The commands and environment of compose.yaml, as plain processes. No container is started."""

import asyncio
import re
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from itertools import count, cycle
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.processes import Replica, environment
from tests.support.servers import Nats, free_port
from tests.support.traces import Receiver
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
COMPOSE = (ROOT / "compose.yaml").read_text()
SERVICES = yaml.safe_load(re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", COMPOSE))["services"]
OWN = {
    name: service for name, service in SERVICES.items() if service.get("command", [0])[0] == "dure"
}
AGENTS = """
import asyncio
from dure.sdk import agent

@agent(repeatable=True, produces=["weather"])
async def weather(task):
    "Reports the weather forecast."
    await asyncio.sleep(0.05)
    return "Sunny"

@agent(produces=["headlines"])
async def news(task):
    "Finds the latest news headlines. It is not repeatable, so a restart must not cut it off."
    await asyncio.sleep(0.3)
    return "All quiet"
"""


def test_every_service_is_there_with_a_health_check_and_no_secret():
    assert len(OWN) == 7
    assert all("healthcheck" in service for name, service in SERVICES.items() if name != "secrets")
    for service in SERVICES.values():
        for name, value in service.get("environment", {}).items():
            assert not (value and re.search("(TOKEN|KEY|PASSWORD)$", name))
    assert re.search(r"^USER [1-9]", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def make_secrets(folder, *addresses):
    _, _, *volumes = SERVICES["secrets"]["command"]
    for volume in volumes:
        Path(f"{folder}{volume}").mkdir(parents=True, exist_ok=True)
    script = [sys.executable, ROOT / "deploy" / "make_secrets.py"]
    subprocess.run([*script, *(f"{folder}{volume}" for volume in volumes), *addresses], check=True)
    return tomllib.loads((folder / "secrets/store/dure.toml").read_text())["token"]


def replica_of(name, number, folder, receiver):
    """Only paths and addresses differ from the container's, and no search model is fetched."""
    service, port = OWN[name], free_port()
    _, _, command, *arguments = service["command"]
    env = environment(**{key: value or "" for key, value in service["environment"].items()})
    env |= receiver.env | {"DURE_HOST": "127.0.0.1", "DURE_PORT": str(port)}
    env |= {"DURE_DATA": str(folder / f"{name}-{number}"), "DURE_EMBEDDING_MODEL": "none"}
    arguments = [f"{folder}{each}" if each.startswith("/") else each for each in arguments]
    replica = Replica(command, port, arguments, folder / f"{name}-{number}.log", env)
    replica.options["cwd"] = f"{folder}{service['working_dir']}"
    return replica


class Load:
    """Callers behind a load balancer: one that cannot reach a gateway tries the other."""

    def __init__(self, http, gateways):
        self._http, self._gateways, self._numbers = http, gateways, count()
        self.ended, self.going = [], True

    async def call(self, method, path, **options):
        gateways = cycle(self._gateways)
        while True:
            try:
                url = next(gateways).url + path
                response = await self._http.request(method, url, **options)
            except httpx.TransportError:
                await asyncio.sleep(0.05)
            else:
                assert response.is_success, response.text
                return response.json()

    async def progress(self):
        before = len(self.ended)
        await until(lambda: len(self.ended) > before)

    async def keep_submitting(self):
        text = "Report the weather forecast and find the latest news headlines"
        while self.going:
            run = await self.call(
                "POST", "/v1/runs", json={"text": text, "id": f"n{next(self._numbers)}"}
            )
            while run["status"] in ("planning", "running"):
                run = await self.call("GET", f"/v1/runs/{run['id']}", params={"wait": 10})
            assert (run["status"], len(run["steps"])) == ("completed", 2), run
            self.ended.append(run)


async def restart_in_turn(replicas, load):
    """One replica of each service. The next stops while this one is still starting."""
    for replica in replicas:
        await load.progress()
        assert await asyncio.to_thread(replica.terminate) == 0, replica.log
        replica.spawn()
    for replica in replicas:
        await replica.ready()
    await load.progress()


@pytest.mark.timeout(600)
async def test_no_run_fails_while_each_replica_restarts_in_turn(postgres, tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "daily.py").write_text(AGENTS)
    token = make_secrets(tmp_path)
    with ExitStack() as stack:
        nats = stack.enter_context(Nats((tmp_path / "secrets/bus/nats.conf").read_text()))
        receiver = stack.enter_context(Receiver())
        database = postgres.create_database().partition("@")[2]
        assert (
            make_secrets(tmp_path, "--nats", f"127.0.0.1:{nats.port}", "--postgres", database)
            == token
        )

        replicas = [replica_of(name, n, tmp_path, receiver) for n in (1, 2) for name in OWN]
        for replica in replicas:
            replica.spawn()
            stack.callback(replica.kill)
        for replica in replicas:
            await replica.ready()
        _, _, *probe = OWN["worker"]["healthcheck"]["test"]
        subprocess.run([sys.executable, *probe], env=replicas[-1].options["env"], check=True)

        headers = {"Authorization": f"Bearer {token}"}
        http = httpx.AsyncClient(headers=headers, timeout=60, trust_env=False)
        load = Load(http, [replica for replica in replicas if replica.name == "gateway"])
        async with http, asyncio.TaskGroup() as callers:
            for _ in range(4):
                callers.create_task(load.keep_submitting())
            await restart_in_turn(replicas[: len(OWN)], load)
            await restart_in_turn(replicas[len(OWN) :], load)
            load.going = False

        def traced():
            return {span.trace_id for span in receiver.named("invoke_workflow")}

        await until(lambda: traced() == {run["trace_id"] for run in load.ended})
        await until(lambda: not receiver.orphans())
        print(f"{len(load.ended)} runs completed across {len(replicas)} restarts")
