"""The commands that submit, inspect and steer runs, against running services."""

import asyncio
import itertools
import json
import signal
from collections import Counter
from dataclasses import dataclass

import pytest
from sqlalchemy import delete

from dure.bus.lifecycle import wait_until
from dure.cli.failures import exit_code_of
from dure.cli.main import dispatch
from dure.sdk import Ask, Fail, Field, OutcomeUnknown, Output, agent
from dure.store.db import open_store
from dure.store.files import file_chunks
from tests.support.plans import start, waiting_for
from tests.support.processes import dure, environment
from tests.support.stack import Stack
from tests.support.terminal import Terminal
from tests.support.waiting import until


@dataclass
class Printed:
    code: int
    out: str
    err: str


@pytest.fixture
async def stack(settings):
    async with Stack(settings, "executor", "hub", "gateway", "finalizer") as running:
        yield running


@pytest.fixture
def command(stack, monkeypatch, capsys):
    """Runs a command in this process, which is much quicker than starting one."""
    monkeypatch.setattr("os.environ", environment(stack.settings))

    async def run(*arguments):
        code = await asyncio.to_thread(exit_code_of, lambda: dispatch(list(map(str, arguments))))
        return Printed(code, *capsys.readouterr())

    return run


@pytest.fixture
def plan(tmp_path):
    def write(*agents):
        steps = "".join(f"- {{id: {name}, agent: {name}}}\n" for name in agents)
        path = tmp_path / "plan.yaml"
        path.write_text(f"steps:\n{steps}answer: '{{{{{agents[-1]}.output}}}}'")
        return path

    return write


@agent(repeatable=True)
async def shout(task):
    """Writes a text in capitals."""
    return task.input.upper()


@agent(repeatable=True)
async def pay(task):
    """Pays an amount."""
    if "amount" not in task.answers:
        return Ask("How much?", [Field("amount", "integer")])
    return f"paid {task.answers['amount']}"


async def test_a_plan_prints_its_answer_alone_and_can_be_found_again(stack, command, plan):
    await stack.host(shout)
    ran = await command("run", plan("shout"), "안녕 \x1b[2j")
    assert (ran.code, ran.out) == (0, "안녕 \\x1b[2J\n")
    assert "shout (shout) done" in ran.err

    [listed] = json.loads((await command("runs", "--json", "--since", "1h")).out)["runs"]
    assert listed["id"] in (await command("runs", "--status", "completed")).out
    assert "No runs" in (await command("runs", "--status", "failed")).err
    assert "completed" in (await command("show", listed["id"][:6])).out
    shown = json.loads((await command("show", "last", "--json")).out)
    assert shown["answer"] == "안녕 \x1b[2J"
    assert "█" in (await command("trace", "last")).out
    assert "step.done" in (await command("trace", "last", "--step", "shout")).out
    assert "Did you mean 'shout'?" in (await command("show", "last", "--step", "shot")).err


async def test_an_invalid_plan_is_refused_with_the_fix(stack, command, plan):
    await stack.host(shout)
    refused = await command("run", plan("shoot"))
    assert refused.code == 2
    assert "Did you mean 'shout'?" in refused.err


async def test_with_no_terminal_a_question_is_printed_with_how_to_answer(stack, command, plan):
    await stack.host(pay)
    asked = await dure(stack.settings, "run", plan("pay"))
    assert asked.returncode == 3
    assert "How much?" in asked.stdout
    run_id = asked.stdout.partition("dure answer ")[2].split()[0]

    assert "amount: a whole number" in (await command("why", run_id)).out
    assert (await command("answer", run_id, "plenty")).code == 2
    answered = await command("answer", run_id, "--set", "amount=1,000")
    assert (answered.code, answered.out) == (0, "paid 1000\n")


async def test_at_a_terminal_steps_are_live_and_questions_are_put(stack, plan):
    seen = asyncio.Event()

    @agent(repeatable=True)
    async def slow(task):
        for beat in itertools.count():
            task.progress(f"half way \x1b]0;owned\x07 {beat}")
            if await wait_until(seen, 0.1):
                return

    await stack.host(slow, pay)
    with Terminal(stack.settings, "run", plan("slow", "pay")) as terminal:
        await terminal.shows("half way")
        seen.set()
        await terminal.shows("How much?")
        terminal.type("plenty")
        terminal.type("12")
        assert await terminal.exit_code() == 0
    assert terminal.text.rstrip().endswith("paid 12")
    assert b"\x1b]0;" not in terminal.raw


async def test_ctrl_c_leaves_the_run_going_and_cancel_stops_it(stack, command, plan):
    @agent(repeatable=True)
    async def endless(task):
        await asyncio.Event().wait()

    await stack.host(endless)
    with Terminal(stack.settings, "run", plan("endless")) as terminal:
        await terminal.shows("endless")
        terminal.popen.send_signal(signal.SIGINT)
        assert await terminal.exit_code() == 130
    assert "The run goes on" in terminal.text
    assert "is canceled" in (await command("cancel", "last")).out
    followed = await command("show", "last", "--follow")
    assert followed.code == 1
    assert "was canceled.\nTry again with: dure retry" in followed.err
    assert "was canceled: It" not in followed.err


async def test_retry_keeps_finished_work_unless_told_where_to_start(stack, command, tmp_path):
    calls = Counter()

    @agent(repeatable=True)
    async def counted(task):
        calls[task.input] += 1
        if calls == {"one": 1, "two": 1}:
            raise Fail("out of paper")
        return task.input

    await stack.host(counted)
    (tmp_path / "plan.yml").write_text(
        "steps:\n- {id: a, agent: counted, input: one}\n"
        "- {id: b, agent: counted, input: two, on_failure: abort}\nanswer: '{{b.output}}'"
    )
    failed = await command("run", tmp_path / "plan.yml")
    assert failed.code == 1
    assert "out of paper" in failed.err
    assert (await command("retry", "last")).out == "two\n"
    assert calls == {"one": 1, "two": 2}
    assert (await command("retry", "last", "--from", "a")).code == 0
    assert calls == {"one": 2, "two": 3}


async def test_an_unknown_outcome_says_how_to_resolve_it(stack, command, plan):
    @agent
    async def wire(task):
        raise OutcomeUnknown("the bank hung up")

    await stack.host(wire)
    blocked = await command("run", plan("wire"))
    assert blocked.code == 3
    assert blocked.out.count("the bank hung up") == 1
    assert all(f" wire {choice}\n" in blocked.out for choice in ("done", "retry", "skip"))
    resolved = await command("resolve", "last", "wire", "done", "--output", "sent")
    assert (resolved.code, resolved.out) == (0, "sent\n")


@pytest.mark.parametrize("size", [1, 50_000], ids=["inline", "stored"])
async def test_why_gives_what_a_step_in_doubt_was_sent(stack, command, tmp_path, size):
    given = []

    @agent
    async def wire(task):
        given.append({"input": task.input, "idempotency_key": task.idempotency_key})
        if len(given) > 1:
            raise OutcomeUnknown("the bank hung up")

    await stack.host(wire, shout)
    (tmp_path / "plan.yaml").write_text(
        "steps:\n- {id: a, agent: shout}\n- {id: b, agent: wire, input: 'to {{a.output}}'}\n"
        "answer: sent"
    )
    assert (await command("run", tmp_path / "plan.yaml", "kim" * size)).code == 0
    assert "dure why" in (await command("retry", "last", "--from", "b")).out
    for _ in ("blocked", "canceled"):
        assert json.loads((await command("why", "last", "--json")).out)["given"] == {"b": given[-1]}
        said = (await command("why", "last")).out
        assert "Input: to KIM" in said
        assert f"Idempotency key: {given[-1]['idempotency_key']}\n" in said
        await command("cancel", "last")

    async with open_store(stack.settings) as store, store.write() as connection:
        await connection.execute(delete(file_chunks))
    assert given[-1]["idempotency_key"] in (await command("why", "last")).out


async def test_a_failed_step_has_its_error_printed_once(stack, command, tmp_path):
    @agent
    async def pack(task):
        raise Fail("the disk is full\nfree some space")

    await stack.host(pack)
    (tmp_path / "plan.yaml").write_text("steps: [{id: a, agent: pack, on_failure: abort}]")
    failed = await command("run", tmp_path / "plan.yaml")
    assert (failed.code, failed.out) == (1, "")
    assert failed.err.count("the disk is full") == 1
    assert "the disk is full" in json.loads((await command("show", "last", "--json")).out)["answer"]


FIRST, GUARDED = "{id: a, agent: shout}", "{id: b, agent: shout, approval: true}"


@pytest.mark.parametrize(
    ("steps", "flags"),
    [
        (f"[{GUARDED}]", []),
        (f"[{FIRST}, {GUARDED}]", []),
        (f"[{FIRST}, {GUARDED}]\nanswer: '{{{{a.output}}}}'", []),
        (f"[{FIRST}, {{id: b, agent: shout}}]", ["--approve-plan"]),
    ],
    ids=["alone", "after a result", "with an answer", "plan"],
)
async def test_a_refused_approval_is_printed_once(stack, command, tmp_path, steps, flags):
    await stack.host(shout)
    (tmp_path / "plan.yaml").write_text(f"steps: {steps}")
    await command("run", tmp_path / "plan.yaml", "hello", *flags)
    refused = await command("answer", "last", "no")
    assert (refused.code, (refused.out + refused.err).count("not approved")) == (1, 1)

    with Terminal(stack.settings, "run", tmp_path / "plan.yaml", "hello", *flags) as terminal:
        await terminal.shows("yes or no")
        terminal.type("no")
        assert await terminal.exit_code() == 1
    assert terminal.text.count("not approved") == 1


async def test_the_list_marks_a_run_that_has_no_worker(stack, command):
    await stack.host(shout)
    held = await start(stack, {"id": "a", "agent": "shout", "requires": ["loud"]})
    await waiting_for(held, "waits for a worker:")
    listed = await command("runs")
    assert "running (no worker)" in listed.out
    assert f"dure why {held.id}" in listed.err


@pytest.mark.parametrize(
    ("text", "asks", "how"),
    [
        ("Kim에게 invoice를 보내 줘", "작업을 승인하시겠습니까?\n입력: Kim", "예 또는 아니요"),
        ("Send the invoice to 김", "Approve 'a' by the agent 'shout'?\nInput: Send", "yes or no"),
    ],
)
async def test_an_approval_is_in_the_requests_language(stack, command, tmp_path, text, asks, how):
    await stack.host(shout)
    (tmp_path / "plan.yaml").write_text("steps: [{id: a, agent: shout, approval: true}]")
    first = await command("run", tmp_path / "plan.yaml", text, "--approve-plan")
    assert how in first.out
    second = await command("answer", "last", "yes")
    assert asks in second.out and how in second.out
    assert (await command("answer", "last", "네")).out == f"{text.upper()}\n"


async def test_a_stuck_run_is_found_by_the_doctor(stack, command, plan, tmp_path):
    async def finds(start):
        async def says():
            checks = json.loads((await command("doctor", "--json")).out)["checks"]
            [runs] = (check for check in checks if check["part"] == "runs")
            return f"{runs['status']} {runs['detail']}".startswith(start)

        await until(says)

    @agent
    async def wire(task):
        raise OutcomeUnknown("the bank hung up")

    await stack.host(wire, shout)
    assert "wire done --output" in (await command("run", plan("wire", "shout"))).out
    unknown = json.loads((await command("why", "last", "--json")).out)["id"]
    held = await start(stack, {"id": "a", "agent": "shout", "requires": ["loud"]})
    await waiting_for(held, "waits for a worker")
    await finds(
        f"warn 1 waits for an operator: see `dure why {unknown}`. "
        f"1 waits for a worker: see `dure why {held.id}`."
    )

    for run in (held.id, unknown):
        await command("cancel", run)
    await held.result()
    await (await stack.client.run(unknown)).result()
    assert "wire skip" in (await command("why", unknown)).out
    await command("resolve", unknown, "wire", "skip")
    await finds("ok")


async def test_why_names_the_steps_that_a_completed_run_left_out(stack, command, tmp_path):
    await stack.host(shout)
    (tmp_path / "plan.yaml").write_text(
        "steps:\n- {id: a, agent: shout, when: '{{request}} == loud'}\n"
        "- {id: b, agent: shout, approval: true, on_failure: continue}\n- {id: c, agent: shout}"
    )
    assert (await command("run", tmp_path / "plan.yaml", "soft")).code == 3
    assert (await command("answer", "last", "no")).code == 0
    _, unmet, refused = (await command("why", "last")).out.splitlines()
    assert unmet.startswith("  a: Skipped: ")
    assert refused == "  b: Skipped: Not approved."


async def test_what_is_missing_from_a_command_is_named(command, tmp_path):
    nowhere = tmp_path / "my agents"
    for arguments, said in [
        (("up", "--agents", nowhere), f"--agents: there is no {nowhere}."),
        (("ask", "hi", "--file", nowhere), f"--file: {nowhere} does not exist."),
        (("ask", "hi", "--file", tmp_path), f"--file: {tmp_path} is a folder."),
        (("agents", "new", "fx", "--kind", "a2a", "--folder", nowhere), "needs --url"),
    ]:
        refused = await command(*arguments)
        assert refused.code == 2
        assert said in refused.err
    assert not nowhere.exists()


async def test_files_go_in_and_come_out(stack, command, plan, tmp_path):
    @agent(repeatable=True)
    async def mirror(task):
        if not task.answers:
            return Ask("Send the second part.")
        file, second = task.files
        assert await task.read(second) == b"more"
        copy = await task.upload((await task.read(file))[::-1], f"../{file.name}")
        return Output("mirrored", files=[copy])

    await stack.host(mirror)
    source = tmp_path / "보고서 1.bin"
    source.write_bytes(bytes(range(256)) * 5_000)
    assert (await command("run", plan("mirror"), "--file", source)).code == 3
    (tmp_path / "second.txt").write_text("more")
    assert (await command("answer", "last", "here", "--file", tmp_path / "second.txt")).code == 0
    assert (await command("show", "last", "--save", tmp_path / "out")).code == 0
    assert (tmp_path / "out" / source.name).read_bytes() == source.read_bytes()[::-1]
    assert "exists already" in (await command("show", "last", "--save", tmp_path / "out")).err


async def test_following_outlives_a_gateway_restart(stack, plan):
    started, finish = asyncio.Event(), asyncio.Event()

    @agent(repeatable=True)
    async def held(task):
        started.set()
        await finish.wait()
        return "through"

    await stack.host(held)
    with Terminal(stack.settings, "run", plan("held")) as terminal:
        await terminal.shows("held")
        await started.wait()
        await stack.stop("gateway")
        finish.set()
        await stack.start("gateway")
        assert await terminal.exit_code() == 0
    assert terminal.text.rstrip().endswith("through")


async def test_a_wrong_token_names_the_setting(command, monkeypatch):
    monkeypatch.setenv("DURE_TOKEN", "not the token")
    refused = await command("runs")
    assert refused.code == 1
    assert "DURE_TOKEN" in refused.err
