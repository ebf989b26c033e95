"""An LLM agent in a real worker process that is killed, with its tools on a real MCP server."""

import json
import sys
import threading

from msgspec.structs import replace

from tests.support import ledger_server
from tests.support.model import Call, Say, ScriptedModel
from tests.support.processes import Processes
from tests.support.stack import Stack
from tests.support.waiting import until

PLAN = {"steps": [{"id": "pay", "agent": "cashier"}]}


def write_cashier(folder, ledger):
    source = {
        "mcp": [sys.executable, "-P", ledger_server.__file__],
        "env": {"LEDGER": str(ledger)},
        "allow": ["pay", "pay_slowly"],
    }
    definition = {"description": "Pays bills.", "llm": {"prompt": "Pay.", "tools": [source]}}
    path = folder / "cashier.yaml"
    path.write_text(json.dumps(definition))
    return path


async def test_a_killed_worker_repeats_no_tool_call_unless_an_operator_says_so(settings, tmp_path):
    ledger, never = tmp_path / "ledger", threading.Event()
    script = (
        Say(calls=[Call("pay", {"payee": "kim", "amount": 5})]),
        Say(hold=never),
        Say(calls=[Call("pay_slowly", {"payee": "lee"})]),
        "Both are paid.",
    )
    with ScriptedModel(*script) as model:
        settings = replace(settings, lease_s=3.0, attempts=5)
        agents = [write_cashier(tmp_path, ledger)]
        async with (
            Stack(settings, "executor", "hub") as stack,
            Processes(settings, agents, **model.env) as processes,
        ):
            [worker] = await processes.start("worker")
            run = await stack.client.submit("Pay kim and lee.", plan=PLAN)

            await until(lambda: len(model.requests) == 2)
            await worker.restart()  # Between the two calls.
            await until(lambda: "pay_slowly" in ledger.read_text())
            assert ledger.read_text().splitlines() == ["pay kim 5", "pay_slowly lee"]
            assert model.requests[2].messages == model.requests[1].messages

            await worker.restart()  # Inside the second call.
            blocked = await run.wait()
            assert (blocked.status, blocked.steps[0].unknown) == ("blocked", True)
            assert 'pay_slowly({"payee":"lee"})' in blocked.waiting
            assert ledger.read_text().splitlines() == ["pay kim 5", "pay_slowly lee"]

            (tmp_path / "go").touch()
            await run.resolve("pay", "retry")
            result = await run.result()
    assert (result.status, result.answer) == ("completed", "Both are paid.")
    assert ledger.read_text().splitlines() == ["pay kim 5", "pay_slowly lee", "pay_slowly lee"]
    assert result.steps[0].usage.model_calls == 3
