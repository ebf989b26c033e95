"""The pages' examples run, and what the pages name exists. The tutorial has a test of its own."""

import ast
import asyncio
import json
import re
import shlex
import sys
from asyncio.subprocess import PIPE
from contextlib import chdir
from typing import get_args

import msgspec
import pytest
import pytest_asyncio

from dure.cli.main import build_app
from dure.documents import parse_document
from dure.events import commands, facts, files, hub, limits
from dure.events.base import decode
from dure.events.plans import Check, Plan, PlanStep
from dure.events.validation import validate
from dure.runs.transitions import TRANSITIONS
from dure.sdk import Client, Run, Task
from dure.settings import Settings, given_settings
from dure.worker.definition import Definition
from tests.support.in_process import dure
from tests.support.model import Call, Say, ScriptedModel
from tests.support.pages import PAGES, ROOT, anchors, blocks, name, prose, rows, spans
from tests.support.plans import finish, start
from tests.support.processes import environment
from tests.support.stack import Stack, fresh_settings

DOCS = ROOT / "docs"
MANUAL = blocks(*(page for page in PAGES if page.parent == DOCS and page.stem != "tutorial"))
COMPOSE_VARIABLES = {"DURE_AGENTS"}

every_page = pytest.mark.parametrize("page", PAGES, ids=name)
on_the_stack = pytest.mark.asyncio(loop_scope="module")


def is_agent(block):
    return bool(re.search(r"^(@agent|llm:|command:|a2a:)", block.text, re.M))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each block that starts with `# file:`, saved under that name."""
    folder = tmp_path_factory.mktemp("docs")
    for block in MANUAL:
        if block.file and block.language != "toml":
            (folder / block.file).parent.mkdir(parents=True, exist_ok=True)
            (folder / block.file).write_text(block.text)
    return folder


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def stack(nats_url, folder, model):
    """Only the worker has the model, so requests are planned as a new user's are."""
    settings = fresh_settings(nats_url, folder / "data")
    agents = {folder / block.file for block in MANUAL if block.file and is_agent(block)}
    services = ("executor", "hub", "gateway", "classifier", "planner", "finalizer")
    async with (
        Stack(settings, *services) as running,
        Stack(model.configure(settings), "worker", agents=sorted(agents)),
    ):
        yield running


async def python(stack, folder, *arguments):
    program = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, cwd=folder, env=environment(stack.settings), stdout=PIPE
    )
    printed, _ = await program.communicate()
    assert program.returncode == 0
    return printed.decode().strip()


@on_the_stack
@pytest.mark.parametrize(
    "script",
    [block for block in MANUAL if block.file and "asyncio.run(" in block.text],
    ids=lambda block: block.file,
)
async def test_a_script_prints_what_its_comments_say(stack, folder, script):
    said = re.findall(r"print\(.*\)  # (.*)", script.text)
    assert (await python(stack, folder, script.file)).splitlines() == said


@on_the_stack
@pytest.mark.parametrize(
    "session",
    [block for block in MANUAL if block.text.startswith("$ dure run ")],
    ids=lambda block: block.text.split()[3],
)
async def test_a_plan_prints_what_the_page_shows(stack, folder, session):
    command, _, shown = session.text.partition("\n")
    with chdir(folder):
        assert (await dure(stack.settings, *shlex.split(command)[2:])).stdout == shown


@on_the_stack
@pytest.mark.parametrize(
    ("agent", "text", "answer"),
    [("baker", "rye, buns", "baked rye, baked buns"), ("count-words", "to be or not", "4")],
)
async def test_an_agent_does_what_it_says(stack, agent, text, answer):
    assert (
        await finish(stack, {"id": "a", "agent": agent, "input": text})
    ).answer.strip() == answer


@on_the_stack
async def test_the_agent_that_asks(stack):
    run = await start(stack, {"id": "a", "agent": "balance"})
    await run.wait()
    await run.answer("저축")
    assert (await run.result()).answer == "The savings account holds $20."


@on_the_stack
async def test_the_resumable_agent(stack, folder):
    with chdir(folder):
        booked = await finish(stack, {"id": "a", "agent": "book", "input": "tea 3"})
    assert (booked.answer, (folder / "ledger.txt").read_text()) == ("Booked.", "tea 3\n")


@on_the_stack
async def test_the_agent_with_a_prompt_and_a_tool(stack, model):
    model.script(Say(calls=[Call("count_words", {"text": "to be or not"})]), Say("to be"))
    assert (await finish(stack, {"id": "a", "agent": "editor", "input": "Cut"})).answer == "to be"
    assert model.requests[-1].tool_results == ["4"]


@on_the_stack
async def test_the_mcp_client(stack, folder):
    (snippet,) = (block for block in blocks(DOCS / "mcp.md") if block.language == "python")
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    runner = f"import asyncio; asyncio.run(eval(compile({snippet.text!r}, '', 'exec', {flags})))"
    assert "HELLO" in await python(stack, folder, "-c", runner)


@on_the_stack
async def test_the_bus_contract_with_a_plain_client(stack):
    submission, command = (one.text for one in blocks(DOCS / "bus.md") if one.language == "json")
    nats, space = stack.bus.nats, stack.settings.namespace
    run_id = commands.run_id_for("shop", json.loads(submission)["id"])
    updates = await nats.subscribe(f"{space}.updates.shop.{run_id}")
    results = await stack.bus.jetstream.pull_subscribe(
        f"{space}.results.shop", "shop", stream=f"{space}-results"
    )
    await nats.publish(f"{space}.submit.shop", submission.encode())
    assert json.loads((await updates.next_msg(60)).data)["run"]["id"] == run_id
    result = json.loads((await results.fetch(1, 60))[0].data)
    assert (result["status"], result["metadata"]) == ("completed", {"order": 17})

    refusal = await nats.request(f"{space}.commands.shop", command.encode(), 60)
    assert refusal.headers["Nats-Service-Error-Code"] == "404"
    assert json.loads(refusal.data).keys() == {"code", "detail", "status"}


async def test_the_readmes_first_request(settings, tmp_path):
    readme = ROOT / "README.md"
    (agent,) = (block for block in blocks(readme) if block.file)
    (tmp_path / "agent.py").write_text(agent.text)
    ask = next(
        words for words in command_lines(readme, "dure") if words[:1] == ["ask"] and words[1:]
    )
    async with Stack(settings, agents=[tmp_path / "agent.py"]):
        assert "HELLO" in (await dure(settings, *shlex.split(" ".join(ask)))).stdout


@every_page
def test_each_block_is_valid(page):
    for block in blocks(page):
        if block.language == "python":
            compile(block.text, name(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        elif block.language == "json":
            decode(block.text.encode(), dict)
        elif block.language == "yaml" and re.search(r"^steps:", block.text, re.M):
            plan = parse_document(block.text, Plan, name(page))
            validate(plan, {step.agent for step in plan.steps})
        elif block.language == "yaml":
            parse_document(block.text, Definition if is_agent(block) else dict, name(page))


@every_page
def test_links_and_paths_lead_somewhere(page):
    broken = []
    for link in re.findall(r"]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    folders = "proto|libs|services|tests|examples|scripts"
    paths = [span for span in spans(page) if re.fullmatch(rf"({folders})/[\w./-]+", span)]
    assert broken + [path for path in paths if not (ROOT / path).exists()] == []


def command_lines(page, program):
    shell = [block.text for block in blocks(page) if block.language in ("sh", "console")]
    lines = spans(page) + "".join(shell).replace("\\\n", "").splitlines()
    pattern = rf"(?:^|\$ |\$\(|=\S+ +){program} +([^#>|)]*)"
    return [found.split() for line in lines for found in re.findall(pattern, line)]


@every_page
def test_commands_and_their_options_exist(page):
    app = build_app()
    for words in command_lines(page, "dure"):
        if not words or not words[0][0].islower():
            continue
        chain, apps, rest = app.parse_commands(words)
        assert chain, f"dure {' '.join(words)}"
        if apps[-1].default_command is None:
            assert not (rest and rest[0].islower() and rest[0][0] != "-"), f"dure {words}"
            continue
        known = {flag for one in apps[-1].assemble_argument_collection() for flag in one.names}
        typed = set(re.findall(r"(?<!\S)\[?(--[a-z-]+)", " ".join(rest)))
        assert typed <= known | {"--help"}, f"dure {' '.join(words)}"


@every_page
def test_variables_and_make_targets_exist(page):
    variables = {f"DURE_{field.upper()}" for field in Settings.__struct_fields__}
    assert set(re.findall(r"DURE_[A-Z_]+", page.read_text())) <= variables | COMPOSE_VARIABLES
    targets = set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.M))
    assert {words[0] for words in command_lines(page, "make") if words} <= targets


def test_every_setting_is_listed_with_its_default():
    table = [row for row in rows(DOCS / "settings.md") if row[0] not in ("Setting", "---")]
    assert sorted(row[0] for row in table) == sorted(Settings.__struct_fields__)
    listed = {setting: default for setting, default, _ in table if default}
    assert msgspec.convert(listed, Settings, strict=False) == Settings()
    defaults = msgspec.structs.asdict(Settings())
    assert listed.keys() == {key for key, value in defaults.items() if value not in (None, "")}


def test_the_settings_file(tmp_path, monkeypatch):
    (block,) = blocks(DOCS / "settings.md")
    (tmp_path / block.file).write_text(block.text)
    monkeypatch.chdir(tmp_path)
    assert given_settings().items() >= {"namespace": "staging", "attempts": 5}.items()


def test_the_table_of_transitions_is_the_executors():
    table = [row for row in rows(DOCS / "architecture.md") if row[0].startswith("step.")]
    listed = {(old, fact, new) for fact, olds, new in table for old in olds.split(", ")}
    assert listed == {
        (old, fact.__struct_config__.tag, new)
        for old, moves in TRANSITIONS.items()
        for fact, new in moves.items()
    }


@pytest.mark.parametrize(
    ("page", "kind"),
    [("plans", Plan), ("plans", PlanStep), ("plans", Check), ("bus", commands.Submission)],
)
def test_every_field_is_described(page, kind):
    assert set(kind.__struct_fields__) <= set(spans(DOCS / f"{page}.md"))


def test_the_bus_page_names_every_command_and_only_real_types():
    def tags(*unions):
        return {kind.__struct_config__.tag for union in unions for kind in get_args(union)}

    named = {span for span in spans(DOCS / "bus.md") if re.fullmatch(r"(?!dure)\w+\.\w+", span)}
    calls = tags(commands.Command, files.FileCall)
    assert calls <= named <= calls | tags(facts.Event, hub.HubCall)


def test_the_sdk_page_names_only_real_members():
    owners, owner = {"Member": Task, "On `Client": Client, "On `Run": Run}, None
    for cells in rows(DOCS / "agents.md"):
        if cells[0] in (*owners, "Declare", "Return", "Raise"):
            owner = owners.get(cells[0])
        elif owner and cells[0] != "---":
            named = set(re.findall(r"(?:^|`|await )(?!await)(\w+)", cells[0]))
            assert named <= {*dir(owner), "step", "checkpoint"}


def test_the_page_of_limits_has_the_real_figures():
    text = (DOCS / "limits.md").read_text()
    fixed = {key: value for key, value in vars(limits).items() if isinstance(value, int)}
    unlisted = {key for key, value in fixed.items() if not re.search(rf"\| {value:,} ", text)}
    assert unlisted == {"FILE_BYTES", "SUMMARY_CHARS"}
    for _, figure, setting in (row for row in rows(DOCS / "limits.md") if "_" in row[-1]):
        assert (
            figure.replace("1 GiB", f"{2**30:,}").split()[0] == f"{getattr(Settings(), setting):,}"
        )
