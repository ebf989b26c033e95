"""A plan that cannot run is refused, with the step and the fix."""

import pytest

from dure.events.errors import Invalid
from dure.events.plans import Plan
from dure.events.strict import convert
from dure.events.validation import validate

AGENTS = {"search", "writer"}


def checked(*steps, **plan):
    steps = [{"agent": "search"} | step for step in steps]
    return validate(convert({"steps": steps, **plan}, Plan), AGENTS)


def test_dependencies_come_from_order_after_and_references():
    plan = checked(
        {"id": "a"},
        {"id": "b"},
        {"id": "c", "after": []},
        {"id": "d", "after": ["c"], "input": {"x": ["{{a.summary}}"]}, "when": "{{b.output}}"},
    )
    assert [step.after for step in plan.steps] == [(), ("a",), (), ("c", "a", "b")]


def test_an_item_is_the_default_input_of_a_for_each():
    assert checked({"id": "a", "for_each": [1, 2]}).steps[0].input == "{{item}}"


def test_composed_and_decomposed_ids_are_the_same():
    plan = checked({"id": "cafe\u0301"}, {"id": "b", "after": [], "input": "{{caf\u00e9.output}}"})
    assert plan.steps[1].after == ("caf\u00e9",)


@pytest.mark.parametrize(
    ("steps", "code", "words"),
    [
        ([], "empty_plan", "Add at least one"),
        ([{"id": "a"}, {"id": "a"}], "duplicate_step", "Steps 1 and 2 both have the id 'a'"),
        ([{"id": "a b"}], "bad_step_id", "Step 1 cannot have the id 'a b'"),
        ([{"id": "request"}], "bad_step_id", "avoid"),
        ([{"id": "a", "agent": "serch"}], "unknown_agent", "Step 'a' .* Did you mean 'search'"),
        ([{"id": "a", "fallback": "writter"}], "unknown_agent", "Did you mean 'writer'"),
        ([{"id": "news"}, {"id": "b", "after": ["new"]}], "unknown_step", "'b' .* mean 'news'"),
        ([{"id": "a", "input": "{{b.output}}"}], "unknown_step", "'a' needs the step 'b'"),
        ([{"id": "a", "after": ["b"]}, {"id": "b"}], "cycle", "a → b → a"),
        ([{"id": "a", "input": "{{a.output}}"}], "cycle", "a → a"),
        ([{"id": "a", "input": "{{reqest}}"}], "bad_template", "'a' .* Did you mean 'request'"),
        ([{"id": "a"}, {"id": "b", "input": "{{a.ouput}}"}], "bad_template", "mean 'a.output'"),
        ([{"id": "a", "input": "{{item}}"}], "bad_template", "only in the input of a for_each"),
        ([{"id": "a", "input": "{{request.city}}"}], "bad_template", "inside plain text"),
        ([{"id": "a", "when": "{{request}} = yes"}], "bad_template", "'a' has a bad `when`"),
        ([{"id": "a", "afer": []}], "unknown_key", r"\(step 'a'\). Did you mean 'after'"),
        ([{"id": "a", "attempts": 0}], "invalid_value", r"attempts \(step 'a'\)"),
        ([{"id": "a", "check": {}}], "bad_check", "checks nothing"),
        ([{"id": "a", "check": {"pattern": "("}}], "bad_check", "no regular expression"),
        ([{"id": "a", "check": {"verifier": "search"}}], "bad_check", "its own author"),
        ([{"id": "a", "revision": "1"}], "invalid_plan", "no scope"),
    ],
)
def test_a_mistake_names_the_step_and_the_fix(steps, code, words):
    with pytest.raises(Invalid, match=words) as refusal:
        checked(*steps)
    assert refusal.value.code == code


def test_the_answer_is_checked_too():
    with pytest.raises(Invalid, match="The answer needs the step 'b'"):
        checked({"id": "a"}, answer="{{b.output}}")
