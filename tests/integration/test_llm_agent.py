"""The tool loop, with Python functions as tools and a scripted model over HTTP."""

import asyncio
import sys
import threading

import pytest

from dure.bus import Lifecycle
from dure.events.cards import Card, Link
from dure.events.errors import Invalid
from dure.events.values import Usage
from dure.events.work import Peer, StepRequest, StepResult
from dure.sdk import Ask, Fail, Handoff, OutcomeUnknown, RetryLater, Wait
from dure.sdk.testing import run_agent
from dure.settings import Settings
from dure.telemetry import names, observe, spans
from tests.support.llm_agents import llm_agent, take_turn
from tests.support.model import Call, Error, Say, ScriptedModel
from tests.support.traces import Receiver
from tests.support.waiting import until

MODULE = """
import asyncio
from os.path import exists

from dure.sdk import Task

log = []
barrier = asyncio.Barrier(2)

def pay(payee: str, amount: int = 1) -> dict:
    "Pays someone."
    log.append((payee, amount))
    return {"paid": 100 // amount}

async def meet(task: Task) -> str:
    await barrier.wait()
    return f"met for {task.step.user}"

async def hang():
    await asyncio.Event().wait()

def page(number: int) -> str:
    return f"page {number} " + "word " * 400

def _private():
    log.append("private")
"""


@pytest.fixture
def server():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def log(tmp_path, monkeypatch):
    (tmp_path / "books.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("books").log
    del sys.modules["books"]


def books(*allow, **rules):
    return {"tools": [{"python": "books", "allow": allow, **rules}], "builtin": []}


def calls(*made):
    return Say(calls=[Call(*call) for call in made])


def ended(key, output):
    return StepResult(key, "other", "done", output=output)


async def test_calls_of_one_turn_run_in_parallel_and_usage_is_counted(server, log):
    server.script(calls(("meet",), ("meet",), ("pay", {"payee": "kim", "amount": "4"})), "Done.")
    trial = await take_turn(server, books("meet", "pay") | {"model": "own"}, user="ana")
    assert trial.output == "".join(trial.report.text) == "Done."
    assert trial.report.usage == Usage(20, 10, 2)
    assert server.requests[1].tool_results == ["met for ana", "met for ana", '{"paid":25}']
    assert (server.requests[0].model, log) == ("own", [("kim", 4)])


async def test_model_and_tool_calls_are_spans_without_their_content(server, log, monkeypatch):
    server.script(calls(("pay", {"payee": "someone"})), "Paid someone.")
    step = StepRequest("r", "s", "clerk", 1, 0, 0, 0, "p", f"00-{'a' * 32}-{'b' * 16}-01", 10)
    with Receiver() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        async with observe(Settings(), "worker", Lifecycle()):
            with spans.attempt_span(step, Card("clerk")):
                await take_turn(server, books("pay"))
    chats, [tool] = receiver.named("chat scripted"), receiver.named("execute_tool pay")
    assert [chat.attributes[names.INPUT_TOKENS] for chat in chats] == [10, 10]
    assert {span.parent for span in (*chats, tool)} == {receiver.named("invoke_agent")[0].id}
    assert b"someone" not in b"".join(receiver.bodies)


async def test_only_allowed_tools_are_shown_or_run(server, log):
    server.script(calls(("pay", {"payee": "kim"})), "Sorry.", "Hi.")
    await take_turn(server, books("page"))
    assert server.requests[0].tools == ["page"]
    assert "There is no tool 'pay'" in server.requests[1].tool_results[0]
    assert log == []
    await take_turn(server, books("*"))
    assert server.requests[2].tools == ["hang", "meet", "page", "pay"]


async def test_the_model_hears_of_its_mistakes_and_of_a_tool_that_raised(server, log):
    made = [("pay", "{oops"), ("pay", {"paye": "kim"}), ("pay", {"payee": "kim", "amount": 0})]
    server.script(calls(*made), "Sorry.")
    await take_turn(server, books("pay"))
    malformed, misspelt, raised = server.requests[1].tool_results
    assert "one JSON object" in malformed
    assert "Did you mean 'payee'?" in misspelt
    assert raised.startswith("Error: ZeroDivisionError")


async def test_a_misspelt_rule_is_refused_at_load(server, log):
    with pytest.raises(Invalid, match="no tool 'pya' for `approval`"):
        await take_turn(server, books("pay", approval=["pya"]))


async def test_a_module_hidden_by_another_of_its_name_is_refused(server, tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("def loads(): ...")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Invalid, match="another module 'json'"):
        await take_turn(server, {"tools": [{"python": "json", "allow": ["loads"]}]})


async def test_from_no_checkpoint_does_a_call_run_twice(server, log):
    def respond(request):
        paid = len(request.tool_results)
        return calls(("pay", {"payee": f"p{paid}"})) if paid < 2 else "Both paid."

    server.respond = respond
    checkpoints = (await take_turn(server, books("pay"))).checkpoints
    outcomes = []
    for checkpoint in checkpoints:
        log.clear()
        try:
            assert (await take_turn(server, books("pay"), checkpoint=checkpoint)).output
            outcomes.append([payee for payee, _ in log])
        except OutcomeUnknown:
            outcomes.append("unknown")
    assert outcomes == [["p0", "p1"], "unknown", ["p1"], ["p1"], "unknown", [], []]

    log.clear()
    await take_turn(server, books("pay"), checkpoint=checkpoints[4], resolution="retry")
    assert log == [("p1", 1)]


async def test_a_repeatable_tool_is_never_left_unknown(server, log):
    server.script(calls(("pay", {"payee": "kim"})), "Paid.")
    trial = await take_turn(server, books("pay", repeatable=["pay"]))
    assert [checkpoint.get("started") for checkpoint in trial.checkpoints] == [None] * 3


async def test_a_timeout_is_unknown_unless_the_tool_is_repeatable(server, log):
    server.script(calls(("hang",)), calls(("hang",)), "Gave up.")
    with pytest.raises(OutcomeUnknown, match=r"hang\(\{\}\) may or may not"):
        await take_turn(server, books("hang", timeout_s=0.05))
    await take_turn(server, books("hang", timeout_s=0.05, repeatable=["hang"]))
    assert "more than 0.05 s" in server.requests[-1].tool_results[0]


async def test_each_approval_is_for_one_exact_call(server, log):
    spec = books("pay", approval=["pay"])
    server.script(calls(("pay", {"payee": "kim"}), ("pay", {"payee": "lee"})), "One paid.")
    # The yes that started the step is not a yes to any call.
    first = (await take_turn(server, spec, answers={"approved": True})).outcome
    assert (first.kind, '"kim"' in first.text, log) == ("approval", True, [])

    again = (await take_turn(server, spec, checkpoint=first.checkpoint)).outcome
    assert (again.text, log) == (first.text, [])

    yes = {"approved": True}
    second = (await take_turn(server, spec, checkpoint=first.checkpoint, answers=yes)).outcome
    assert ('"lee"' in second.text, log) == (True, [("kim", 1)])

    last = await take_turn(server, spec, checkpoint=second.checkpoint, answers={"approved": False})
    assert (last.output, log) == ("One paid.", [("kim", 1)])
    assert "declined" in server.requests[1].tool_results[1]


async def test_turns_and_tokens_are_limited(server, log):
    server.respond = calls(("pay", {"payee": "kim"}))
    with pytest.raises(Fail, match="after 3 turns"):
        await take_turn(server, books("pay") | {"turns_max": 3})
    assert ["last turn" in request.text for request in server.requests] == [False, False, True]
    assert len(log) == 2
    with pytest.raises(Fail, match="used 30 tokens"):
        await take_turn(server, books("pay") | {"tokens_max": 20})


def reader(pages):
    numbers = iter(range(pages))

    def respond(request):
        if not request.tools:
            return "NOTES"
        number = next(numbers, None)
        return "Read." if number is None else calls(("page", {"number": number}))

    return respond


async def test_a_long_conversation_is_compacted_in_whole_turns(server, log):
    server.respond = reader(12)
    trial = await take_turn(server, books("page") | {"context_tokens": 2_000})
    turns = [request for request in server.requests if request.tools]
    assert trial.report.usage.model_calls == len(server.requests) > len(turns) == 13
    for request in turns:
        assert len(request.text) < 2_000 * 4
        asked = [call["id"] for m in request.messages for call in m.get("tool_calls", ())]
        assert asked == [m["tool_call_id"] for m in request.messages if m["role"] == "tool"]
    assert all(part in turns[-1].text for part in ("Do the books.", "NOTES", "page 11"))


async def test_a_full_window_compacts_and_tries_again(server, log):
    full = Error(400, "This exceeds the maximum context length.")
    server.script(*(calls(("page", {"number": n})) for n in range(3)), full, "NOTES", "Read.")
    assert (await take_turn(server, books("page"))).output == "Read."
    assert len(server.requests[-1].text) < len(server.requests[3].text) / 2


async def test_a_busy_model_is_a_retry_and_a_cut_off_answer_a_failure(server):
    server.script(Error(429, retry_after=60), Say("Half", finish="length"))
    with pytest.raises(RetryLater) as caught:
        await take_turn(server)
    assert caught.value.delay_s == 60
    with pytest.raises(Fail, match="reply_tokens"):
        await take_turn(server)


async def test_json_output_is_asked_for_until_it_comes(server):
    server.script("It passed.", 'Here:\n```json\n{"passed": true}\n```')
    assert (await take_turn(server, {"output": "json"})).output == {"passed": True}
    assert "one JSON object" in server.requests[1].messages[-1]["content"]


async def test_a_step_runs_to_its_end_after_its_agent_is_replaced(server):
    hold = threading.Event()
    server.script(Say("Held.", hold=hold), "Late.")
    async with llm_agent(server) as agent:
        running = asyncio.create_task(run_agent(agent))
        await until(lambda: server.requests)
    hold.set()
    assert (await running).output == "Held."
    assert (await run_agent(agent)).output == "Late."


async def test_it_asks_remembers_and_forgets(server):
    server.script(
        calls(("remember", {"fact": "Likes tea"}), ("forget", {"fact": "Likes coffee"})),
        calls(("ask_user", {"question": "Which month?"})),
        "May it is.",
    )
    first = await take_turn(server, memory=("Likes coffee",))
    assert (first.report.remember, first.report.forget) == (("Likes tea",), ("Likes coffee",))
    assert (type(first.outcome), first.outcome.text) == (Ask, "Which month?")
    last = await take_turn(server, checkpoint=first.outcome.checkpoint, answers={"answer": "May"})
    assert (server.requests[-1].tool_results[-1], last.report.remember) == ("May", ())


async def test_it_reads_a_file_in_pages_and_writes_one(server):
    text = "가나다라마" * 10

    def next_page(request):
        offset = request.tool_results[0].rpartition(" ")[2].rstrip(".]")
        return calls(("read_file", {"name": "a.txt", "offset": offset}))

    write = calls(("write_file", {"name": "../out.md", "text": "# Hi"}))
    server.script(calls(("read_file", {"name": "a.txt"})), next_page, write, "Done.")
    spec = {"builtin": ["read_file", "write_file"], "result_chars": 150}
    trial = await take_turn(server, spec, files={"a.txt": text.encode()})
    first, second, _ = server.requests[-1].tool_results
    assert first.partition("\n")[0] + second == text
    assert [trial.files[file.name] for file in trial.outcome.files] == [b"# Hi"]


PEERS = (Peer("other", "Does other things."),)
LINKED = Card("clerk", links=(Link("other"),))
LEAD = Card("clerk", team="office", leads=True)


@pytest.mark.parametrize(
    ("card", "peers", "tools"),
    [
        (Card("clerk"), (), ["spawn"]),
        (LINKED, PEERS, ["delegate", "handoff"]),
        (Card("clerk", team="office"), PEERS, ["delegate", "handoff", "list_tasks"]),
        (LEAD, PEERS, ["delegate", "handoff", "list_tasks", "create_task", "orchestrate"]),
    ],
)
async def test_tools_outside_the_mode_are_hidden(server, card, peers, tools):
    server.script("Hi.")
    await take_turn(server, {"builtin": ["delegation"]}, card, peers=peers)
    assert server.requests[0].tools == tools


async def test_async_delegates_come_back_in_one_message(server):
    server.script(calls(("spawn", {"task": "A"}), ("spawn", {"task": "B"})), "Waiting.", "A and B.")
    first = await take_turn(server)
    keys = list(first.report.delegations)
    assert (type(first.outcome), len(keys)) == (Wait, 2)

    delegates = {key: ended(key, f"result of {key}") for key in keys}
    last = await take_turn(server, checkpoint=first.outcome.checkpoint, delegates=delegates)
    assert (last.output, last.report.delegations) == ("A and B.", {})
    assert all(f"result of {key}" in server.requests[2].messages[-1]["content"] for key in keys)


async def test_a_retried_parent_delegates_under_the_same_keys(server):
    server.script(calls(("spawn", {"task": "A"})))
    server.respond = "Waiting."
    first = await take_turn(server)
    for checkpoint in first.checkpoints:
        retried = await take_turn(server, checkpoint=checkpoint)
        assert retried.report.delegations == first.report.delegations


async def test_a_sync_delegate_is_the_result_of_its_call(server):
    made = [("delegate", {"agent": name, "task": "A", "wait": True}) for name in ("other", "bank")]
    server.script(calls(*made), "It failed.")
    first = await take_turn(server, card=LINKED, peers=PEERS)
    [key] = first.report.delegations
    assert (first.outcome.all, len(server.requests)) == (True, 1)

    failed = {key: StepResult(key, "other", "failed", error="Too deep.")}
    checkpoint = first.outcome.checkpoint
    await take_turn(server, card=LINKED, peers=PEERS, checkpoint=checkpoint, delegates=failed)
    deep, stranger = server.requests[1].tool_results
    assert "Too deep." in deep
    assert "cannot give work to 'bank'" in stranger


async def test_a_lead_uses_the_board_and_patterns(server):
    server.script(
        calls(("create_task", {"task": "A"})),
        calls(
            ("create_task", {"task": "B", "agent": "other", "blocked_by": ["task-1-1"]}),
            ("orchestrate", {"pattern": "market, blackboard", "task": "C"}),
        ),
    )
    trial = await take_turn(server, card=LEAD, peers=PEERS)
    assert [(d.input, d.agent, d.after) for d in trial.report.delegations.values()] == [
        ("A", None, ()),
        ("B", "other", ("task-1-1",)),
        ("C", "orchestrate:market,blackboard", ()),
    ]
    assert trial.outcome.all is False


async def test_a_handoff_ends_the_agents_part(server):
    server.script(calls(("handoff", {"agent": "other", "task": "Yours."})))
    trial = await take_turn(server, card=LINKED, peers=PEERS)
    assert trial.outcome == Handoff("other", "Yours.")
