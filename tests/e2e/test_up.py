"""`dure up`, with no configuration but its data folder."""

import json
import stat
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import nats
import psutil
import pytest

from dure.settings import Settings
from tests.support.processes import DURE, dure, environment
from tests.support.servers import Process, free_port, is_running
from tests.support.waiting import until

AGENT = '''
from dure.sdk import agent

@agent(repeatable=True, examples=["Shout hello"])
def shout(task):
    """Shouts: writes a text in capitals."""
    return task.input.upper()
'''


class Up(Process):
    def __init__(self, settings, agents):
        self.running_file = settings.running_file
        command = [*DURE, "up", "--agents", agents, "--port", free_port()]
        super().__init__(command, agents.parent / "up.log", env=environment(settings))

    async def start(self):
        self.log_file.write_text("")
        self.spawn()
        await until(self.is_ready, 150)
        return json.loads(self.running_file.read_text())

    def answers(self):
        return "Dure is ready" in self.log

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)


@contextmanager
def up_for(settings, folder, source=AGENT):
    (folder / "agent.py").write_text(source)
    up = Up(settings, folder / "agent.py")
    try:
        yield up
    finally:
        if up.alive:
            up.terminate()


@pytest.fixture
def local(tmp_path):
    return Settings(data=str(tmp_path / "내 data"), embedding_model="none")


async def test_it_guards_its_ports_heals_and_keeps_its_data(local, tmp_path):
    with up_for(local, tmp_path) as up:
        running = await up.start()
        assert (await dure(local, "ask", "Shout hello")).stdout == "SHOUT HELLO\n"
        await check_that_it_is_private(up, running)

        second = await dure(local, "up")
        assert second.returncode == 1
        assert f"as process {up.pid}" in second.stderr

        doomed = [
            process
            for process in up.descendants()
            if process.name() == "nats-server" or "executor" in process.cmdline()
        ]
        for process in doomed:  # Only now, as the shell around nats-server ends with it.
            process.kill()
        assert (await dure(local, "ask", "Shout again")).stdout == "SHOUT AGAIN\n"

        orphans = up.descendants()
        up.kill()
        assert (await up.start())["token"] == running["token"]
        assert not any(map(is_running, orphans))
        listed = json.loads((await dure(local, "runs", "--json")).stdout)["runs"]
        assert [run["request"] for run in listed] == ["Shout again", "Shout hello"]

        children = up.descendants()
        assert up.terminate() == 0
        await until(lambda: not any(map(is_running, children)))
        assert not local.running_file.exists()


async def check_that_it_is_private(up, running):
    assert stat.S_IMODE(up.running_file.stat().st_mode) == 0o600
    bus = urlsplit(running["nats_url"])
    for process in up.descendants():
        visible = str([process.cmdline(), process.environ()])
        assert running["token"] not in visible
        assert bus.password not in visible
        listening = [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]
        assert set(listening) <= {"127.0.0.1"}
    assert running["token"] not in up.log
    assert httpx.get(f"{running['url']}/v1/runs", trust_env=False).status_code == 401
    with pytest.raises(nats.errors.Error, match="Authorization"):
        await nats.connect(f"nats://127.0.0.1:{bus.port}", allow_reconnect=False)


async def test_it_uses_the_bus_and_database_it_is_given(local, nats_url, postgres, tmp_path):
    given = Settings(
        data=local.data,
        embedding_model="none",
        nats_url=nats_url,
        namespace="given",
        database_url=postgres.create_database(),
    )
    with up_for(given, tmp_path) as up:
        await up.start()
        assert "nats-server" not in [process.name() for process in up.descendants()]
        assert (await dure(given, "ask", "Shout hello")).stdout == "SHOUT HELLO\n"
    assert not list(given.data_dir.glob("*.db"))


async def test_a_broken_agent_file_stops_it_with_the_cause(local, tmp_path):
    with up_for(local, tmp_path, "import dure.sdk\nundefined_name") as up:
        up.spawn()
        await until(lambda: not up.alive, 150)
    assert up.popen.returncode == 1
    assert "undefined_name" in up.log
    assert "Traceback" not in up.log
