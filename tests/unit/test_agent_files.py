"""Definitions, A2A cards, and what a worker finds in a folder."""

import json
import sys
from contextlib import closing

import pytest

from dure.a2a import fields_from, parameters_from
from dure.events.cards import Link
from dure.events.errors import Invalid
from dure.events.values import Choice, Field
from dure.worker.a2a.cards import Interface, parse_card
from dure.worker.definition import read_definition
from dure.worker.sources import Sources

URL = "https://agent.example.com/rpc"
CARD = {"name": "환율 Agent", "description": "Converts money.", "url": URL}
COMMAND = "description: Counts.\ncommand:\n  run: [wc, -w]\n"
MODULE = """\
from dure.sdk import agent
{imports}

@agent(name="{name}")
def handle(task):
    return {value}
"""


def module(name, value="1", imports=""):
    return MODULE.format(name=name, value=value, imports=imports)


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "내 agents"
    path.mkdir()
    return path


def write(folder, files):
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_text(text, encoding="utf-8")


def load(*paths):
    with closing(Sources(paths)) as sources:
        return sources.load()


def test_a_folder_gives_its_agents_and_nothing_else(folder):
    files = {
        "외침 agent.PY": module("shout"),
        "count words.YML": COMMAND,
        "card.JSON": CARD,
        "plan.yaml": "steps:\n  - {id: a, agent: shout}\n",
        "rates.json": [1, 2],
        "script.py": "raise SystemExit('a script is never imported')",
        "._card.json": "\0",
        "notes.txt": "",
    }
    write(folder, files)
    entries, problems = load(folder)
    assert (sorted(entries), problems) == (["count words", "shout", "환율 Agent"], [])


def test_a_module_imports_its_neighbours_and_hides_no_library(folder):
    files = {
        "wording.py": "GREETING = 'hello'",
        "first.py": module("greet", "wording.GREETING", "import wording"),
        "second.py": "import dure\nfrom first import handle",
        "email.py": module("mail", "email.message.__name__", "import email.message"),
    }
    write(folder, files)
    entries, problems = load(folder)
    outputs = {name: entry.agent.handler(None) for name, entry in entries.items()}
    assert (outputs, problems) == ({"greet": "hello", "mail": "email.message"}, [])
    assert "wording" not in sys.modules
    assert str(folder) not in sys.path


def test_a_changed_helper_reloads_the_modules(folder):
    write(folder, {"n.py": "N = 1", "a.py": module("a", "n.N", "import n"), "c.yaml": COMMAND})
    with closing(Sources([folder / "a.py", folder / "c.yaml"])) as sources:
        before, _ = sources.load()
        assert not (sources.changed() or sources.changed())
        write(folder, {"n.py": "N = 22"})
        assert [sources.changed(), sources.changed()] == [False, True]
        after, _ = sources.load()
    assert after["a"].agent.handler(None) == 22
    assert after["c"] == before["c"]


def test_a_file_that_breaks_keeps_its_agents_and_a_newcomer_takes_no_name(folder):
    write(folder, {"m.py": module("kept")})
    with closing(Sources([folder])) as sources:
        before, _ = sources.load()
        write(folder, {"m.py": "import dure\ndef broken(:", "a.yaml": "name: kept\n" + COMMAND})
        after, problems = sources.load()
    assert after == before
    assert "m.py, line 2: SyntaxError" in problems[0]
    assert f"named 'kept': in {folder / 'm.py'} and in {folder / 'a.yaml'}" in problems[1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.py", "import dure\nimport absent", "line 2: ModuleNotFoundError"),
        ("a.py", "import dure\nraise SystemExit(3)", "line 2: SystemExit"),
        ("a.py", "x = 1", "has no agent"),
        ("a.yaml", "repeatible: true\n" + COMMAND, "Did you mean 'repeatable'"),
        ("a.yaml", "name: a", "exactly one of `llm`, `command` and `a2a`"),
        ("a.yaml", COMMAND + "llm: {prompt: x}", "exactly one of"),
        ("a.yaml", "a2a: {}", "a `url` or a `card`"),
        ("a.yaml", "a2a: {url: 'agent.example.com'}", "not an http:// or https:// URL"),
        ("a.yaml", "a2a: {url: 'https://me:hunter2@example.com'}", "holds a user name"),
        ("a.yaml", f"a2a: {{url: '{URL}', token: hunter2}}", "env:"),
        ("a.yaml", "a2a: {card: absent.json}", "Cannot read"),
        ("a.py", module("a").replace(" ", "\xa0"), "line 1: SyntaxError"),
        ("a.json", '{"name": "a",', "line 1"),
        ("a.json", {"url": URL}, "`name` is missing"),
        ("a.json", CARD | {"url": ""}, "`url` is missing or empty"),
        ("a.json", CARD | {"preferredTransport": "GRPC"}, "`preferredTransport` is 'GRPC'"),
        ("a.json", CARD | {"protocolVersion": "2.0"}, "`protocolVersion` is '2.0'"),
        ("a.json", {"name": "a", "supportedInterfaces": [{}]}, "`supportedInterfaces[0].url`"),
    ],
)
def test_a_mistake_is_named(folder, name, content, message):
    write(folder, {name: content})
    entries, (problem,) = load(folder / name)
    assert not entries
    assert str(folder) in problem
    assert message in problem
    assert "hunter2" not in problem


def test_a_path_must_be_a_folder_or_a_known_file(folder):
    write(folder, {"a.txt": ""})
    for name, message in [("a.txt", "give a folder"), ("absent", "no such file")]:
        with pytest.raises(Invalid, match=message):
            Sources([folder / name])


def test_a_remote_agent_is_not_repeatable_and_sees_no_memory(folder):
    write(folder, {"card.json": CARD | {"repeatable": True, "defaultInputModes": ["text"]}})
    card = read_definition(folder / "card.json").card()
    assert (card.kind, card.repeatable, card.accepts) == ("a2a", False, ("text/*",))
    assert "memory" not in card.shown


def test_an_overlay_replaces_its_card(folder):
    overlay = "name: fx\napproval: true\ncallers: [bank]\nlinks: [b]\na2a: {card: card.json}"
    write(folder, {"card.json": CARD, "fx.yaml": overlay})
    entries, _ = load(folder)
    card = entries.pop("fx").agent.card()
    assert (card.description, card.approval, card.callers) == ("Converts money.", True, ("bank",))
    assert (card.links, entries) == ((Link("b"),), {})


def offer(binding, version):
    return {"url": URL, "protocolBinding": binding, "protocolVersion": version}


@pytest.mark.parametrize(
    ("fields", "binding", "version"),
    [
        ({}, "JSONRPC", "0.3"),
        ({"protocolVersion": "0.2.1", "skills": None, "capabilities": []}, "JSONRPC", "0.3"),
        ({"protocolVersion": 1.0, "preferredTransport": "REST"}, "HTTP+JSON", "1.0"),
        (
            {"supportedInterfaces": [offer("JSONRPC", "0.3"), offer("http+json", "1.0")]},
            "HTTP+JSON",
            "1.0",
        ),
        (
            {
                "preferredTransport": "GRPC",
                "additionalInterfaces": [{"url": URL, "transport": "JSONRPC"}],
            },
            "JSONRPC",
            "0.3",
        ),
    ],
)
def test_a_card_gives_the_best_interface_that_dure_speaks(fields, binding, version):
    assert parse_card(CARD | fields).interface == Interface(URL, binding, version)


def test_an_endpoint_stands_in_for_a_missing_url():
    assert parse_card({"name": "a"}, URL).interface.url == URL


@pytest.mark.parametrize(
    ("parameters", "fields"),
    [
        (None, ()),
        (["city", "city", ""], (Field("city"),)),
        (
            {"city": "Where to?", "days": "int"},
            (Field("city", label="Where to?"), Field("days", "integer")),
        ),
        (
            {
                "properties": {"on": {"type": "string", "format": "date"}, "x": {}},
                "required": ["on"],
            },
            (Field("on", "date"), Field("x", required=False)),
        ),
        (
            [{"name": "n", "options": [1, {"value": "2", "label": "two"}]}],
            (Field("n", choices=("1", Choice("2", ("two",)))),),
        ),
        ([{"name": "sure", "type": "boolean"}], (Field("sure", "boolean", keep=False),)),
    ],
)
def test_required_parameters_become_fields(parameters, fields):
    assert fields_from(parameters) == fields


def test_fields_survive_the_way_from_one_dure_to_another():
    fields = (
        Field("days", "integer", "How long?", minimum=1, maximum=9, keep=False),
        Field("city", choices=("Seoul", "Busan"), required=False),
    )
    assert fields_from(parameters_from(fields)) == fields
