"""Command agents, on real programs."""

import asyncio
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from dure.events.cards import Card
from dure.events.errors import Invalid
from dure.events.strict import convert
from dure.sdk import Fail, OutcomeUnknown
from dure.sdk.testing import run_agent
from dure.settings import Settings
from dure.worker.command.agent import CommandFailed, open_agent
from dure.worker.command.spec import CommandSpec
from tests.support.waiting import until

TRICKY = "a b; touch x $(touch y) `touch z` '\"\n{{input}} 한글"


async def run(spec, text="", folder=Path(), **context):
    spec = convert(spec, CommandSpec)
    async with open_agent(Card("tool", kind="command"), spec, Settings(), folder) as agent:
        return await run_agent(agent, text, **context)


def shell(script, *arguments, **spec):
    return {"run": ["sh", "-c", script, "sh", *map(str, arguments)]} | spec


def lingering(pids, **spec):
    """Ignores a polite request to end, and so does its child."""
    return shell('trap "" TERM; sleep 300 & echo $$ $! $PWD > "$1"; wait', pids, **spec)


async def started(pids):
    await until(lambda: pids.exists() and pids.read_text().endswith("\n"))
    *numbers, folder = pids.read_text().split()
    return [psutil.Process(int(number)) for number in numbers], Path(folder)


def gone(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


@pytest.mark.parametrize("command", [["cat"], ["printf", "%s", "{{input}}"]])
async def test_input_arrives_as_it_is(command):
    trial = await run({"run": command}, TRICKY)
    assert (trial.output, trial.outcome.files) == (TRICKY, [])
    assert "".join(trial.report.text) == TRICKY


async def test_a_large_input_neither_blocks_nor_splits_characters():
    text = "가나다" * 500_000
    assert (await run({"run": ["cat"]}, text)).output == text
    assert (await run({"run": ["true"]}, text)).output == ""
    with pytest.raises(Fail, match="could not be started"):
        await run({"run": ["echo", "{{input}}"]}, text)


async def test_the_prompt_carries_earlier_results():
    trial = await run({"run": ["cat"], "stdin": "prompt"}, "Sum up.", results={"a": "Sales rose."})
    assert "Sales rose." in trial.output
    assert trial.output.endswith("Sum up.")


async def test_input_is_not_taken_for_an_option():
    with pytest.raises(Fail, match="take it for an option"):
        await run({"run": ["basename", "{{input}}"]}, "--version")
    assert (await run({"run": ["basename", "--", "{{input}}"]}, "--version")).output == "--version"


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (shell("echo {{input}}"), "an argument of its own"),
        ({"run": ["echo", "{{inptu}}"]}, "Did you mean 'input'?"),
        ({"run": ["{{input}}"]}, "names the program"),
        ({"run": ["wc -w"]}, "an item of its own"),
        ({"run": ["true"], "workdir": "absent"}, "not a folder"),
    ],
)
async def test_a_bad_definition_says_what_to_change(spec, said):
    with pytest.raises(Invalid, match=said):
        await run(spec)


async def test_it_gets_only_the_environment_it_is_given_and_secrets_stay_out(monkeypatch):
    monkeypatch.setenv("PASSED", "on")
    monkeypatch.setenv("VAULT", "s3cret-value")
    given = {"env": {"A": "1"}, "inherit": ["PASSED", "UNSET"], "secrets": {"KEY": "env:VAULT"}}
    trial = await run({"run": ["env"]} | given)
    assert trial.output.split() == ["PASSED=on", "A=1", "KEY=[secret]"]
    assert "s3cret" not in "".join(trial.report.text)
    with pytest.raises(CommandFailed, match=r"status 3\. bad key \[secret\]"):
        await run(shell('echo "bad key $KEY" >&2; exit 3') | given)


async def test_files_it_writes_become_output(tmp_path):
    (tmp_path / "outside").write_text("private")
    script = 'mkdir out; cat "$2" "$3" > out/all.txt; ln -s "$1" link; mkfifo pipe; touch .cache'
    spec = shell(script, tmp_path / "outside", "{{files}}")
    trial = await run(spec, files={"a.txt": b"one ", "../a.txt": b"two"})
    assert {file.name: trial.files[file.name] for file in trial.outcome.files} == {
        "out/all.txt": b"one two"
    }


async def test_a_script_beside_the_definition_runs_in_a_workdir(tmp_path):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/old.md").write_text("old")
    (tmp_path / "go.sh").write_text("""cat old.md > new.md; touch other; echo '{"n": 1}'; exit 1""")
    spec = {"run": ["sh", "./go.sh"], "workdir": "repo", "files": ["*.md"], "output": "json"}
    trial = await run(spec | {"exit_codes": [0, 1]}, folder=tmp_path)
    assert (trial.output, [file.name for file in trial.outcome.files]) == ({"n": 1}, ["new.md"])


async def test_endless_output_is_stopped():
    with pytest.raises(Fail, match="printed more than"):
        await run({"run": ["yes"]})


async def test_a_timeout_ends_it():
    with pytest.raises(OutcomeUnknown, match=r"after 0\.2 s"):
        await run({"run": ["sleep", "300"], "timeout_s": 0.2})


async def test_nothing_is_left_in_the_background():
    pid = int((await run(shell("sleep 300 & echo $!"))).output)
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        await until(lambda: gone([process]))


async def test_cancel_ends_the_whole_process_group(tmp_path):
    running = asyncio.create_task(run(lingering(tmp_path / "pids")))
    processes, _ = await started(tmp_path / "pids")
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await until(lambda: gone(processes))


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_it_does_not_outlive_a_killed_or_frozen_worker(tmp_path, fault):
    spec = shell('sleep 300 & echo $$ $! $PWD > "$1"; wait', tmp_path / "pids")
    code = (
        "import asyncio; from tests.integration.test_command_agent import run;"
        f"asyncio.run(run({spec!r}, lease_s=3.0))"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as worker:
        try:
            processes, folder = await started(tmp_path / "pids")
            worker.send_signal(fault)
            await until(lambda: gone(processes) and not folder.exists())
        finally:
            worker.kill()


async def test_a_script_beside_the_definition_needs_its_dot_and_slash(tmp_path, caplog):
    (tmp_path / "greet.sh").write_text("echo hello")
    assert (await run({"run": ["sh", "./greet.sh"]}, folder=tmp_path)).output == "hello"
    assert not caplog.text
    with pytest.raises((Fail, CommandFailed)):
        await run({"run": ["sh", "greet.sh"]}, folder=tmp_path)
    assert "write ./greet.sh" in caplog.text
