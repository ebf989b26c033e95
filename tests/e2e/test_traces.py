"""One run is one trace at an OTLP receiver, with every service a process of its own."""

from dure.sdk import Client
from dure.telemetry import ids, names
from tests.support.a2a_servers import remote_agent
from tests.support.processes import Processes
from tests.support.stack import gateway_client
from tests.support.traces import Receiver
from tests.support.waiting import until

CALLER = ids.Context("c" * 32, "d" * 16, True)
AGENTS = """
from dure.sdk import Ask, Field, agent

@agent(repeatable=True, produces=["weather"])
async def weather(task):
    "Reports the weather forecast."
    return "Sunny"

@agent(repeatable=True, produces=["headlines"])
async def news(task):
    "Finds the latest news headlines."
    return "All quiet"

@agent(repeatable=True)
async def flaky(task):
    "Fails once."
    if task.step.attempt == 1:
        raise ConnectionError(task.input)
    return task.input

@agent(repeatable=True)
async def form(task):
    "Needs a city."
    return task.answers.get("city") or Ask("Which city?", [Field("city")])
"""
PLAN = {
    "steps": [
        {"id": "first", "agent": "flaky", "input": "confidential"},
        {"id": "city", "agent": "form"},
        {"id": "far", "agent": "remote", "input": "hold", "context": "none"},
    ],
    "answer": "{{city.output}}",
}


async def test_one_run_is_one_trace_without_orphans(settings, tmp_path):
    """Both runs share one start of the services, which takes most of the time."""
    (folder := tmp_path / "agents").mkdir()
    (folder / "local.py").write_text(AGENTS)
    with Receiver() as receiver:
        async with (
            remote_agent() as remote,
            Processes(settings, [folder], **receiver.env) as processes,
            gateway_client(settings) as http,
        ):
            (folder / "remote.yaml").write_text(f"a2a: {{url: '{remote.url}'}}\nname: remote\n")
            await processes.start()
            await a_request_crosses_every_service(http, receiver)
            await a_troubled_run_stays_whole(processes, receiver, remote)
    assert b"confidential" not in b"".join(receiver.bodies)
    assert not any("confidential" in replica.log for replica in processes.replicas("executor"))


async def a_request_crosses_every_service(http, receiver):
    text = "Report the weather forecast and find the latest news headlines"
    headers = {"traceparent": CALLER.traceparent}
    run = (await http.post("/v1/runs", json={"text": text}, headers=headers)).json()
    run = (await http.get(f"/v1/runs/{run['id']}", params={"wait": 50})).json()
    assert (run["status"], run["trace_id"]) == ("completed", CALLER.trace_id)

    services = ("gateway", "executor", "classifier", "planner", "hub", "worker", "finalizer")
    await until(lambda: {s.service for s in receiver.spans} == {f"dure-{s}" for s in services})
    await until(lambda: receiver.named("invoke_workflow") and not receiver.orphans(CALLER.span_id))
    assert {span.trace_id for span in receiver.spans} == {CALLER.trace_id}
    [root] = [span for span in receiver.spans if span.parent == CALLER.span_id]
    assert root.attributes[names.RUN] == run["id"]


async def a_troubled_run_stays_whole(processes, receiver, remote):
    """A retry, a question, a killed executor and an A2A step."""
    script = remote.state.script
    async with Client(processes.settings) as client:
        run = await client.submit(plan=PLAN)
        view = await run.wait()

        def spans():
            return [span for span in receiver.spans if span.trace_id == view.trace_id]

        assert view.status == "blocked"
        await until(lambda: any(span.name == "question.asked" for span in spans()))
        [root] = [span for span in spans() if not span.parent]
        assert root.attributes[names.RUN] == run.id

        await processes["executor"].restart()
        await run.answer(values={"city": "Seoul"})
        await until(lambda: script.holding)
        called_with = ids.parse(script.messages[0]["traceparent"])
        await until(lambda: called_with.span_id in {span.id for span in spans()})
        script.released.set()
        assert (await run.result()).answer == "Seoul"

    for replica in processes.all:
        assert replica.terminate() == 0
    attempts = [
        (span.attributes[names.STEP], span.attributes[names.ATTEMPT], span.failed)
        for span in sorted(spans(), key=lambda span: span.start)
        if span.name.startswith("invoke_agent")
    ]
    assert attempts == [
        ("first", 1, True), ("first", 2, False), ("city", 1, False), ("city", 1, False),
        ("far", 1, False),
    ]  # fmt: skip
    marks = {"step.retried", "question.asked", "question.answered", "invoke_workflow dure"}
    assert marks <= {span.name for span in spans()}
    assert all(span == root for span in spans() if not span.parent)
    assert {span.trace_id for span in receiver.spans} == {CALLER.trace_id, view.trace_id}
    assert receiver.orphans(CALLER.span_id) == []


async def test_spans_that_die_with_an_executor_are_sent_by_the_next(settings, tmp_path):
    (agents := tmp_path / "local.py").write_text(AGENTS)
    plan = {"steps": [{"id": "a", "agent": "weather"}], "answer": "{{a.output}}"}
    with Receiver() as receiver, Receiver() as refusing:
        refusing.status = 503
        async with Processes(settings, [agents], **receiver.env) as processes:
            doomed = processes.spawn("executor", **refusing.env)
            await processes.start("hub", "worker")
            async with Client(settings) as client:
                view = await (await client.submit(plan=plan)).result()
            doomed.kill()
            await until(receiver.orphans)
            await processes.start("executor")
            await until(lambda: receiver.named("invoke_workflow"))
    assert receiver.orphans() == []
    assert {span.trace_id for span in receiver.spans} == {view.trace_id}
