"""Small and large inputs through each interface, one at a time, from submission to answer."""

import json
import secrets
import tempfile
from functools import partial
from pathlib import Path

import msgspec

from dure.settings import Settings
from tests.bench import shapes
from tests.bench.features import one
from tests.bench.with_dure import deployment, plan_of
from tests.bench.wording import question, with_pasted_text
from tests.support.processes import dure as command
from tests.support.stack import gateway_client


def _always(plan):
    return partial(dict, plan=msgspec.to_builtins(plan))


INPUTS = {
    "one step": _always(one("weather")),
    "2,000 steps": _always(plan_of(shapes.fan(2_000))),
    "1 MB output": _always(one("large")),
    "a sentence": lambda: {"text": question()},
    "100 kB text": lambda: {"text": with_pasted_text(100_000)},
}


class Ways:
    """Each sends a submission, and returns text that has the answer in it."""

    def __init__(self, dure, http, folder):
        self._dure, self._http, self._folder = dure, http, folder

    async def bus(self, submission):
        bus = self._dure.client.bus
        results = await bus.nats.subscribe(bus.subjects.results("bench"), max_msgs=1)
        await bus.nats.publish(bus.subjects.submit("bench"), json.dumps(submission).encode())
        return (await results.next_msg(60)).data.decode()

    async def sdk(self, submission):
        return (await (await self._dure.client.submit(**submission)).result()).answer

    async def http(self, submission):
        return (await self._http.post("/v1/runs?wait=60", json=submission)).text

    async def a2a(self, submission):
        parts, fields = [{"text": submission.pop("text", "Go")}], {"dure": submission}
        message = {"messageId": secrets.token_hex(), "role": "ROLE_USER", "parts": parts}
        params = {"message": message | {"metadata": fields}}
        return await self._call("/a2a", "SendMessage", params, {"A2A-Version": "1.0"})

    async def mcp(self, submission):
        params = {"name": "start_run", "arguments": submission}
        accept = {"Accept": "application/json, text/event-stream"}
        return await self._call("/mcp", "tools/call", params, accept)

    async def _call(self, path, method, params, headers):
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return (await self._http.post(path, json=call, headers=headers)).text

    async def terminal(self, submission):
        if "text" in submission:
            return (await command(self._dure.settings, "ask", submission["text"])).stdout
        (path := self._folder / "plan.yaml").write_text(json.dumps(submission["plan"]))
        return (await command(self._dure.settings, "run", path)).stdout


async def _answered(way, make):
    reply = await way(make())
    assert shapes.OUTPUT in reply, reply[:1_000]


async def _page(http, run):
    (await http.get(f"/runs/{run}")).raise_for_status()


async def _shown(settings, run):
    (await command(settings, "show", run)).check_returncode()


async def _row(label, actions):
    figures = [await shapes.typical_ms(action, 7) for action in actions]
    print(f"{label:14}" + "".join(f"{ms:14.1f}" for ms in figures), flush=True)


async def interfaces(nats, postgres):
    async with (
        deployment(nats, postgres, embedding_model=Settings().embedding_model) as dure,
        gateway_client(dure.settings) as http,
    ):
        print(f"{'ms':14}" + "".join(f"{name:>14}" for name in INPUTS))
        with tempfile.TemporaryDirectory() as folder:
            ways = Ways(dure, http, Path(folder))
            for way in (ways.bus, ways.sdk, ways.http, ways.a2a, ways.mcp, ways.terminal):
                await _row(way.__name__, [partial(_answered, way, it) for it in INPUTS.values()])
        ended = [await (await dure.client.submit(**make())).result() for make in INPUTS.values()]
        await _row("dure show", [partial(_shown, dure.settings, run.id) for run in ended])
        await _row("console page", [partial(_page, http, run.id) for run in ended])
