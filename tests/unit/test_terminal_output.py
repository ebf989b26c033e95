"""What the command line prints stays text, and its errors are one line."""

import json
import subprocess
import sys

import pytest
from rich.console import Console

from dure.cli.failures import exit_code_of
from dure.cli.live import LiveTable
from dure.cli.main import COMMANDS, dispatch
from dure.cli.output import print_json, print_table, say
from dure.cli.progress import Progress
from dure.cli.waterfall import waterfall
from dure.events import facts
from dure.events.plans import PlanStep
from dure.events.reports import Segment, StepTimeline, Timeline
from dure.events.views import Status
from tests.support.processes import environment
from tests.support.servers import free_port

HOSTILE = "[red]a[/b] \x1b]0;title\x07\x9b2J\rb\u202e\0"
CONTROLS = set("\x1b\x07\x9b\r\u202e\0")


def drawn(renderable):
    console = Console(width=100, color_system=None)
    with console.capture() as capture:
        console.print(renderable)
    return capture.get()


def test_printed_text_carries_no_control_characters(capsys):
    say(HOSTILE + "\ud800")
    print_table(["a", "b"], [[HOSTILE, HOSTILE]])
    printed = capsys.readouterr().out
    assert not CONTROLS & set(printed)
    assert printed.count("[red]a[/b] \\x1b]0;title") == 3


def test_json_is_exact_and_still_carries_none(capsys):
    print_json({"text": HOSTILE})
    printed = capsys.readouterr().out
    assert json.loads(printed) == {"text": HOSTILE}
    assert not CONTROLS & set(printed)


def test_columns_line_up_around_wide_characters(capsys):
    print_table(["name", "n"], [["요약기", 1], ["ab", 2]])
    assert capsys.readouterr().out.splitlines() == ["NAME    N", "요약기  1", "ab      2"]


def test_live_steps_show_markup_as_it_was_written():
    progress = Progress()
    progress.apply(facts.PlanAdopted((PlanStep("[b]id", "[/i]agent"),)))
    progress.apply(facts.StepProgress("[b]id", 1, progress=HOSTILE))
    shown = drawn(LiveTable(progress).render())
    assert "[b]id [/i]agent" in shown
    assert "[red]a[/b]" in shown
    assert not CONTROLS & set(shown)


def test_a_line_has_the_error_of_a_step_that_the_outcome_may_not_name(capsys):
    progress = Progress(lines=True)
    progress.apply(facts.StepAdded("a/b", PlanStep("a/b", "helper"), "delegate"))
    progress.apply(facts.StepFailed("a/b", "out of paper"))
    assert "out of paper" in capsys.readouterr().err


def test_a_plan_taller_than_the_screen_shows_its_working_steps():
    progress = Progress()
    progress.apply(facts.PlanAdopted(tuple(PlanStep(f"s{n}", "a") for n in range(500))))
    progress.apply(facts.StepStarted("s400"))
    shown = drawn(LiveTable(progress).render())
    assert "s400" in shown
    assert "499 pending, 1 working" in shown
    assert shown.count("\n") <= Console(stderr=True).height


def test_the_waterfall_gives_each_phase_its_share():
    parts = (Segment("queued", 0, 2, 1), Segment("working", 2, 4, 1), Segment("person", 4, None, 1))
    step = StepTimeline("[b]x", "a", "", "planned", False, None, Status.BLOCKED, 1, "", parts, ())
    row = drawn(waterfall(Timeline("run", 0, 8, False, (step,)), 98)).splitlines()[1]
    assert "[b]x" in row
    assert (row.count("░"), row.count("█"), row.count("▒")) == (15, 15, 30)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["serv"], "Did you mean 'serve'?"),
        (["agents", "lst"], "Did you mean 'list'?"),
        (["serve", "hub", "--agents", "."], "Only a worker"),
        (["serve", "hub", "--port", "70000"], "65535"),
        (["ask", "x", "--file", "missing.pdf"], "missing.pdf"),
        (["ask", "-5 degrees in Fahrenheit"], "Put -- before text"),
        (["ask"], "Say what you want done"),
        (["run", "missing.yaml"], "Cannot read missing.yaml"),
    ],
)
def test_bad_arguments_get_one_line_and_exit_code_2(capsys, arguments, expected):
    assert exit_code_of(lambda: dispatch(arguments)) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert expected in line


@pytest.mark.parametrize("name", [name for section in COMMANDS.values() for name in section])
def test_every_command_loads_and_has_help(capsys, name):
    dispatch([name, "--help"])
    assert f"dure {name}" in capsys.readouterr().out


def without(modules, tmp_path, *arguments):
    """Runs a command in a process where those modules are not installed."""
    program = f"import sys; sys.modules.update(dict.fromkeys({modules})); import dure.cli.__main__"
    env = environment(DURE_DATA=tmp_path, DURE_URL=f"http://127.0.0.1:{free_port()}")
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("arguments", [["up"], ["serve", "executor"]])
def test_a_missing_server_extra_is_named(tmp_path, arguments):
    done = without(["uvloop", "sqlalchemy"], tmp_path, *arguments)
    assert done.returncode == 1
    assert "needs the `server` extra" in done.stderr


def test_listing_runs_needs_no_heavy_library_and_says_how_to_start_dure(tmp_path):
    done = without(["httpx", "nats", "yaml", "rich.console", "sqlalchemy"], tmp_path, "runs")
    assert done.returncode == 1
    assert "Start it with `dure up`" in done.stderr


def test_asking_with_no_terminal_does_not_load_the_live_table(tmp_path):
    done = without(["httpx", "nats", "yaml", "rich.live", "rich.table"], tmp_path, "ask", "hi")
    assert "Start it with `dure up`" in done.stderr
