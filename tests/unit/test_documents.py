"""Files as people write and save them."""

import json
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dure.cli.jsonl import read_jsonl
from dure.documents import parse_document, read_document
from dure.events.errors import DureError
from dure.events.plans import Plan, PlanStep
from dure.planner.evaluation import Labelled

CLEAN = "steps:\n  - id: 요약\n    agent: café\n    input: |\n      one\n      two\n"
PLAN = Plan((PlanStep("요약", "café", input="one\ntwo\n"),))
AS_JSON = {"steps": [{"id": "요약", "agent": "café", "input": "one\ntwo\n"}]}


def step(fields):
    return parse_document(f"steps:\n  - {{agent: a, {fields}}}", Plan, "plan.yaml").steps[0]


def refusal(text, source="plan.yaml", kind=Plan):
    with pytest.raises(DureError) as caught:
        parse_document(text, kind, source)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plan.yaml", CLEAN),
        ("plan.yml", "\ufeff" + CLEAN),
        ("PLAN.YAML", CLEAN.replace("\n", "\r\n")),
        ("내 계획.yaml", normalize("NFD", CLEAN)),
        ("marked.yaml", f"---\n{CLEAN}---\n"),
        ("plan.json", json.dumps(AS_JSON, indent="\t")),
        ("PLAN.JSON", "\ufeff" + normalize("NFD", json.dumps(AS_JSON, ensure_ascii=False))),
    ],
)
def test_how_a_file_was_saved_makes_no_difference(tmp_path, name, text):
    path = tmp_path / "my plans" / name
    path.parent.mkdir()
    path.write_bytes(text.encode())
    assert read_document(path, Plan) == PLAN


@pytest.mark.parametrize("typed", ["no", "ON", "1.10", "007", "1e3", "2027-01-02", "12:30", "0x1F"])
def test_unquoted_values_stay_as_typed(typed):
    read = step(f"id: {typed}, input: {{{typed}: [{typed}]}}, after: [{typed}]")
    assert (read.id, read.input, read.after) == (typed, {typed: [typed]}, (typed,))


def test_places_that_take_numbers_and_booleans_get_them():
    read = step("id: 1, approval: yes, timeout_s: 1.50, input: [3, 2.5, true, null, '4']")
    assert (read.id, read.approval, read.timeout_s) == ("1", True, 1.5)
    assert read.input == [3, 2.5, True, None, "4"]


def test_anchors_and_merges_work():
    text = "steps:\n- &one {id: a, agent: x, attempts: 2}\n- {<<: *one, id: b}"
    assert parse_document(text, Plan, "p.yaml").steps[1] == PlanStep("b", "x", attempts=2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("steps:\n- id: a\n  agent: x\n  aftr: []", ["line 4", "step 'a'", "mean 'after'"]),
        ("steps:\n- id: a\n  agent: x\n  agent: y", ["line 4", "'agent' is already on line 3"]),
        ("steps:\n- id: a\n  agent: x\n  attempts: many", ["line 4", "steps[0].attempts"]),
        ("steps:\n- id: a\n- id: b", ["line 2", "`agent`"]),
        ("steps:\n- id: a\n  agent: x\n  input: {{request}}", ["line 4", "Put quotes"]),
        ("steps:\n\t- id: a", ["line 2", "not tabs"]),
        ("steps: []\n---\nsteps: []", ["line 3", "second document"]),
        ("steps: !!python/object:os.system []", ["line 1", "tag"]),
        ("steps: &self [*self]", ["line 1", "*self"]),
        ("# nothing yet", ["empty"]),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(text, expected):
    message = refusal(text)
    assert message.startswith("plan.yaml, ")
    assert all(part in message for part in expected), message


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("input: “{{request}}”", "Curly quotes do not quote"),
        ("input: Fix 이슈 #12", "'#' starts a comment"),
        ("input:\xa0hello", "no-break"),
        ("input:hello", "a space after the key"),
        ("input： hello", "a plain colon"),
        (r'input: "C:\Users\kim"', "single quotes"),
        ("input: [Say {{request}}]", "Put quotes around text that holds '{{'"),
        ("input: 안녕\x1b", "U+001B"),
        ("input:", "leave the key out"),
        ("after: b", "Write a list"),
        ("timeout_s: 30s", "no quotes or unit"),
    ],
)
def test_a_common_slip_is_refused_with_its_own_fix(line, fix):
    message = refusal(f"steps:\n- id: a\n  title: 요약\n  {line}\n  agent: x\n")
    assert message.startswith("plan.yaml, line 4: ") and fix in message, message


def test_curly_quotes_and_number_signs_can_be_text():
    assert step("id: a, input: '“Fix #12”'").input == "“Fix #12”"
    assert step("id: a, input: Say “hi” # 12\n").input == "Say “hi”"


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("{“steps”: []}", "straight quotes"),
        ("{'steps': []}", 'double quotes (")'),
        ('{"steps": [],}', "comma"),
        ('{"steps": [] // none\n}', "no comments"),
        ('```json\n{"steps": []}\n```', "``` lines"),
    ],
)
def test_a_common_slip_in_json_has_its_own_fix(text, fix):
    assert fix in refusal(text, "p.json")


def test_mistakes_in_json_have_lines_too():
    assert "line 2: The key 'steps'" in refusal('{"steps": [],\n"steps": []}', "p.json")
    assert "line 3: Unknown key 'anser'" in refusal('{\n"steps": [],\n"anser": ""}', "p.json")
    assert "line 2: This is not valid JSON" in refusal('{"steps": [],\n}', "p.json")


def test_labelled_rows_are_composed_and_a_misspelt_key_is_refused(tmp_path):
    path, row = tmp_path / "requests.jsonl", '{"request": "요약", "agents": ["café"], "id": 1'
    path.write_bytes(normalize("NFD", f"\ufeff{row}}}\r\n").encode())
    assert read_jsonl(path, Labelled) == [Labelled("요약", ("café",))]
    path.write_bytes(f'\n{row}, "edge": []}}'.encode())
    with pytest.raises(DureError, match=r"line 2: Unknown key 'edge'\. Did you mean 'edges'"):
        read_jsonl(path, Labelled)


def test_unreadable_files_are_refused_with_the_fix(tmp_path):
    (tmp_path / "wide.yaml").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(DureError, match="Save it as UTF-8"):
        read_document(tmp_path / "wide.yaml", Plan)
    with pytest.raises(DureError, match="No such file"):
        read_document(tmp_path / "missing.yaml", Plan)


@pytest.mark.parametrize("source", ["deep.yaml", "deep.json"])
@pytest.mark.parametrize("levels", [33, 100_000])
def test_deep_nesting_is_refused(source, levels):
    assert "32 levels" in refusal("[" * levels + "]" * levels, source, Any)


def test_aliases_cannot_multiply_a_document():
    lines = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 20)]
    assert "aliases filled in" in refusal("\n".join(["k0: &k0 x", *lines]), kind=Any)
    long_text = f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1_000}]"
    assert "aliases filled in" in refusal(long_text, kind=Any)


def test_endless_digits_stay_text_and_piled_accents_are_refused():
    assert parse_document("1" * 1_000_000, Any, "long.yaml") == "1" * 1_000_000
    assert "in a row" in refusal("a" + "\u0301\u0316" * 1_000_000, kind=Any)


texts = st.text().map(lambda text: normalize("NFC", text))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(values), st.booleans())
def test_json_reads_as_the_standard_library_reads_it(value, escaped):
    assert parse_document(json.dumps(value, ensure_ascii=escaped), Any, "any.json") == value


pieces = [
    "steps:",
    "- ",
    "id: ",
    "\n",
    "  ",
    "&a ",
    "*a",
    "<<: ",
    "!",
    "? ",
    *"{}[],:\"'|>%\\\0\t1",
]


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(st.lists(st.sampled_from(pieces)).map("".join), st.sampled_from(["p.yaml", "p.json"]))
def test_any_text_gives_a_plan_or_a_refusal(text, source):
    with suppress(DureError):
        assert isinstance(parse_document(text, Plan, source), Plan)
