"""Templates and conditions, by example."""

import pytest

from dure.events.templates import BadTemplate, descend, expand_text, expand_value, holds

VALUES = {
    "request": "Say {{a.output}}",
    "a": {"output": {"count": 10, "tags": ["x", "y"], "note": None, "text": "no way"}},
}


def lookup(reference):
    return descend(VALUES, reference, reference)


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{request}}", "Say {{a.output}}"),
        ("{{ a.output.count }} of {{a.output.tags}}", '10 of ["x","y"]'),
        ("{{a.output.tags.1}}", "y"),
        ("[{{a.output.note}}{{a.output.note.deeper}}]", "[]"),
        ('{{"{{"}}request}}', "{{request}}"),
        ('{"a": {"b": 1}}', '{"a": {"b": 1}}'),
    ],
)
def test_references_are_filled_in_once(template, text):
    assert expand_text(template, lookup) == text


def test_a_lone_reference_keeps_its_type():
    template = {"n": "{{a.output.count}}", "all": ["{{a.output.tags}}", "#{{a.output.count}}", 1]}
    assert expand_value(template, lookup) == {"n": 10, "all": [["x", "y"], "#10", 1]}


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{a.output", "is not a reference"),
        ("{{a.output | upper}}", "is not a reference"),
        ("{{a.output.cuont}}", "has no 'cuont'. It has: count, tags"),
        ("{{a.output.tags.2}}", "has no '2'"),
    ],
)
def test_a_mistake_is_named(template, words):
    with pytest.raises(BadTemplate, match=words):
        expand_text(template, lookup)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("{{a.output.tags}}", True),
        ("{{a.output.note}}", False),
        ("not {{a.output.note}}", True),
        ("{{a.output.count}} > 9", True),
        ("{{a.output.count}} == 10.0", True),
        ("{{a.output.count}}<=-1", False),
        ("{{a.output.text}} == 'no way'", True),
        ("not {{a.output.text}} != way", False),
        ("{{request}} == 'Say {{a.output.count}}'", False),
    ],
)
def test_conditions(condition, expected):
    assert holds(condition, lookup) is expected


@pytest.mark.parametrize(
    "condition",
    [
        "{{a.output.text}} = yes",
        "{{a.output.text}} contains yes",
        "!{{a.output.text}}",
        "a.output.text != yes",
        "{{a.output.text}} == x or {{a.output.text}} == y",
        "{{a.output.text}} > 3",
        "",
    ],
)
def test_what_is_no_condition_is_neither_true_nor_false(condition):
    with pytest.raises(BadTemplate):
        holds(condition, lookup)
