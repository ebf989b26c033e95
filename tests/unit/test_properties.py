"""Seeded properties of templates, plans and the codec, and fuzzing of the parsers.

Set HYPOTHESIS_EXAMPLES to search for longer.
"""

import json
import os
from contextlib import suppress
from graphlib import TopologicalSorter
from typing import Any, get_args

import msgspec
import pytest
import yaml
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from msgspec import inspect

from dure.documents import parse_document
from dure.events import commands, facts, hub, views, work
from dure.events.base import as_text, decode, encode
from dure.events.errors import DureError
from dure.events.patterns import PATTERNS, pipeline
from dure.events.plans import Plan, PlanStep
from dure.events.strict import convert
from dure.events.templates import descend, escape, expand_text, expand_value, holds, references
from dure.events.validation import validate
from dure.events.values import Choice, Field, Question
from dure.runs.answers import read_answer
from dure.worker.definition import Definition

EXAMPLES = int(os.environ.get("HYPOTHESIS_EXAMPLES", "100"))
seeded = settings(
    derandomize=True, max_examples=EXAMPLES, deadline=None, suppress_health_check=list(HealthCheck)
)


def soup(*pieces):
    """Text that is mostly made of a language's own pieces, and so gets deep into its parser."""
    odd = ["\x00", "\ud83d", "😀", "é", "한", "٣", "²", "\n", " ", "9" * 5_000]
    piece = st.sampled_from(pieces) | st.sampled_from([*pieces, *odd]) | st.text(max_size=2)
    return st.lists(piece, max_size=12).map("".join)


scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text()
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6
)
templates = soup(
    "{{", "}}", "{", "}", '"', "'", ".", "a", "0", "output", "{{a.output}}", "{{a.output.0}}",
    "{{request}}", "{{item}}", '{{"{{"}}', " == ", " < ", "!=", "not ", "1e999", "-1.5",
)  # fmt: skip


@seeded
@given(templates)
def test_escaped_text_expands_to_itself(text):
    assert list(references(escape(text))) == []
    assert expand_text(escape(text), lambda _: "filled") == text


@seeded
@given(values | templates)
def test_a_value_is_put_in_once_and_never_read_again(value):
    assert expand_text("<{{a.output}}>", lambda _: value) == f"<{as_text(value)}>"
    assert expand_value({"x": ["{{a.output}}"]}, lambda _: value) == {"x": [value]}


@seeded
@given(templates, values | templates)
def test_a_template_or_condition_works_or_is_refused(template, value):
    def lookup(reference):
        return descend(value, reference[2:], reference)

    with suppress(DureError):
        assert isinstance(expand_text(template, lookup), str)
    with suppress(DureError):
        assert isinstance(holds(template, lookup), bool)


@seeded
@given(st.integers(-(10**30), 10**30), st.integers(-(10**30), 10**30))
def test_numbers_compare_as_numbers(one, other):
    assert holds(f"{{{{a.output}}}} < {other}", lambda _: one) == (one < other)
    assert holds(f"not {{{{a.output}}}} == {other}", lambda _: one) == (one != other)


@st.composite
def graphs(draw):
    """Each step's dependencies, some in `after` and the rest as references."""
    ids = st.sampled_from([f"s{number}" for number in range(draw(st.integers(1, 6)))])
    names = draw(st.lists(ids, min_size=1, unique=True))
    needs = st.lists(st.sampled_from(names), max_size=draw(st.integers(0, 2)))
    return {name: (draw(needs), draw(needs) if draw(st.booleans()) else []) for name in names}


def has_cycle(needs):
    while free := [name for name, others in needs.items() if not others & needs.keys()]:
        needs = {name: others for name, others in needs.items() if name not in free}
    return bool(needs)


@seeded
@given(graphs())
def test_a_plan_is_accepted_exactly_if_it_has_no_cycle(graph):
    steps = tuple(
        PlanStep(name, "echo", input=[f"{{{{{one}.output}}}}" for one in cited], after=tuple(after))
        for name, (after, cited) in graph.items()
    )
    needs = {name: {*after, *cited} for name, (after, cited) in graph.items()}
    if has_cycle(needs):
        with pytest.raises(DureError, match="wait for each other"):
            validate(Plan(steps), {"echo"})
    else:
        plan = validate(Plan(steps), {"echo"})
        assert {step.id: set(step.after) for step in plan.steps} == needs
        assert validate(plan, {"echo"}) == plan


written_steps = st.fixed_dictionaries(
    {"id": st.sampled_from("abc") | soup("a"), "agent": st.sampled_from(["echo", "user"])},
    optional={
        "input": templates | st.lists(templates, max_size=2),
        "when": templates,
        "for_each": templates,
        "scope": templates,
        "after": st.lists(st.sampled_from("abc"), max_size=2),
        "check": st.fixed_dictionaries({"pattern": soup("(", ")", "[", "*", "{", "}", "\\", "?")}),
    },
)
any_steps = st.dictionaries(st.sampled_from(PlanStep.__struct_fields__) | soup("id"), values)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@seeded
@given(st.lists(written_steps | any_steps, max_size=3))
def test_any_plan_can_be_run_in_order_or_is_refused(steps):
    with suppress(DureError):
        plan = validate(convert({"steps": steps}, Plan), {"echo"})
        order = TopologicalSorter({step.id: step.after for step in plan.steps}).static_order()
        assert sorted(order) == sorted(step.id for step in plan.steps)


def instances(kind):
    """Values of a type as msgspec describes it, within its constraints."""
    match kind:
        case inspect.StructType():
            fields = {one.name: instances(one.type) for one in kind.fields}
            required = {one.name: fields.pop(one.name) for one in kind.fields if one.required}
            return st.fixed_dictionaries(required, optional=fields).map(lambda f: kind.cls(**f))
        case inspect.UnionType():
            return st.one_of([instances(option) for option in kind.types])
        case inspect.VarTupleType():
            return st.lists(instances(kind.item_type), max_size=2).map(tuple)
        case inspect.ListType():
            return st.lists(values, max_size=2)
        case inspect.DictType():
            return st.dictionaries(st.text(max_size=4), instances(kind.value_type), max_size=2)
        case inspect.StrType():
            letters = st.characters(min_codepoint=32 if kind.pattern else 0, codec="utf-8")
            return st.text(letters, min_size=kind.min_length or 0, max_size=6)
        case inspect.LiteralType():
            return st.sampled_from(kind.values)
        case inspect.EnumType():
            return st.sampled_from(kind.cls)
    simple = {
        inspect.IntType: st.integers(1, 20),
        inspect.FloatType: st.floats(0.001, 1e9),
        inspect.BoolType: st.booleans(),
        inspect.NoneType: st.none(),
        inspect.AnyType: values,
    }
    return simple[type(kind)]


WIRE = [
    (kind, union)
    for union in (
        facts.Event, commands.Command, hub.HubCall, commands.Submission, views.RunUpdate,
        work.StepRequest, work.Receipt, work.Verdict, hub.Announce,
    )
    for kind in get_args(union) or [union]
]  # fmt: skip


def with_new_fields(message, written, extra):
    """As a later version would write it. What people write stays strict, at any depth."""
    if isinstance(message, tuple):
        return [with_new_fields(*pair, extra) for pair in zip(message, written, strict=True)]
    if not isinstance(message, msgspec.Struct) or message.__struct_config__.forbid_unknown_fields:
        return written
    return {"added_later": extra} | {
        key: with_new_fields(getattr(message, key, None), item, extra)
        for key, item in written.items()
    }


@pytest.mark.parametrize(("kind", "union"), WIRE, ids=[kind.__name__ for kind, _ in WIRE])
def test_a_message_comes_back_whole_even_with_fields_that_are_unknown(kind, union):
    @settings(seeded, max_examples=EXAMPLES // 10)
    @given(instances(inspect.type_info(kind)), values)
    def check(message, extra):
        assert decode(encode(message), union) == message
        later = with_new_fields(message, decode(encode(message), Any), extra)
        assert decode(encode(later), union) == message

    check()


@seeded
@given(soup("\ud83d", "\ude00", "\\", "\\u", '"', "a"))
def test_half_a_surrogate_pair_is_replaced_alike_by_writer_and_reader(text):
    assert decode(json.dumps(text).encode(), str) == decode(encode(text), str)


@seeded
@given(
    soup('{"text":', '{"plan":{"steps":[', "{", "}", "[", "]", ",", '"a"', '"\\ud83d"', "NaN", "1")
)
def test_bytes_that_are_no_message_raise_what_readers_catch(text):
    with suppress(msgspec.DecodeError, UnicodeError):
        message = decode(text.encode(errors="surrogatepass"), commands.Submission)
        assert isinstance(message, commands.Submission)


documents = soup(
    "steps:", "\n  - ", "id: ", "agent: ", "input: ", "command: ", "run: ", "{", "}", "[", "]",
    ", ", ": ", '"a"', '"', "a", "&a ", "*a", "<<: ", "!!str ", "!x ", "---\n", "? ", "|\n", "\t",
    "1e999", "0x1", "NaN", "null", "\ufeff", '"\\ud83d"', "%YAML ", "#",
)  # fmt: skip


@seeded
@given(documents, st.sampled_from([Plan, Definition, Any]), st.sampled_from(["a.yaml", "a.json"]))
@example('{"steps": [{"on_failure": "\\ud83d"}]}', Plan, "a.json")
def test_a_document_is_read_or_refused_with_its_name(text, kind, source):
    try:
        encode(parse_document(text, kind, source))
    except DureError as error:
        assert str(error).startswith(source)


plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab 한😀:#-'\"\n{}"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab :"), inner),
    max_leaves=8,
)


@seeded
@given(plain)
def test_what_libraries_write_is_read_back(value):
    assert parse_document(json.dumps([value], indent=1), list[Any], "a.json") == [value]
    assert parse_document(yaml.safe_dump([value]), list[Any], "a.yaml") == [value]


FIELDS = (
    Field("note"),
    Field("amount", "number", minimum=0, maximum=10**9),
    Field("guests", "integer", required=False),
    Field("ratio", "number"),
    Field("approved", "boolean"),
    Field("day", "date"),
    Field("account", choices=("checking", Choice("savings", ("저축",)))),
    Field("code", pattern=r"[A-Z]{2}\d+"),
)
said = soup(
    "yes", "no", "네", "아니요", "savings", "저축", "second", "2번",
    "1,000", "1.5", "1e999", "0", "k",
    "만", "억", "원", "two", "hundred",
    "-", "$", "%", ".", ", ", ": ", "/", "amount", "day", "skip",
    "2027-02-30", "9999-12-31", "March ", "31", "13월 ", "5일",
    "in ", " days", " weeks", "tomorrow",
    "다음 주 ", "AB12", " and ", "99999999999", "일 후", "nan", "inf",
)  # fmt: skip
TYPES = {"text": str, "number": int | float, "integer": int, "boolean": bool, "date": str}


@settings(seeded, max_examples=EXAMPLES * 3)
@given(st.lists(st.sampled_from(FIELDS), min_size=1, max_size=3, unique=True), said, st.data())
def test_an_answer_is_valid_or_asked_again(fields, text, data):
    by_name = {field.name: field for field in fields}
    structured = data.draw(st.dictionaries(st.sampled_from(list(by_name)), values | said))
    question = Question("q", "step", "Which?", tuple(fields))
    for answer in ((None, text), (structured, None)):
        with suppress(DureError):
            read = read_answer(question, *answer, now=1_800_000_000)
            assert decode(encode(read), dict).keys() <= by_name.keys()
            for name, value in read.items():
                assert value is None or isinstance(value, TYPES[by_name[name].type])
            assert 0 <= read.get("amount", 0) <= 10**9
            assert read.get("account", "savings") in ("checking", "savings")


@seeded
@given(soup(*PATTERNS, ",", ",", "Market"))
def test_a_pipeline_has_only_known_patterns(text):
    with suppress(DureError):
        assert set(pipeline(text)) <= PATTERNS.keys()
