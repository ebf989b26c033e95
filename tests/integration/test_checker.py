"""Acceptance checks and their evidence."""

import asyncio
from contextlib import aclosing

import pytest

from dure.events.cards import CHECKER, Card
from dure.events.errors import Invalid
from dure.events.plans import Check
from dure.events.stages import CheckTask
from dure.events.values import FileRef
from dure.finalizer.checker import Checker
from dure.finalizer.judge import judge
from dure.sdk import Agent, Fail
from dure.sdk.testing import run_agent
from tests.support.model import ScriptedModel

TOTAL = {
    "type": "object",
    "required": ["total"],
    "properties": {"total": {"$ref": "#/$defs/amount"}},
    "$defs": {"amount": {"type": "number"}},
}
FILES = (FileRef("f", "report [1].pdf", "application/pdf", 1234, "abc"),)


@pytest.mark.parametrize(
    ("check", "output", "passed", "evidence"),
    [
        (Check(TOTAL), {"total": 3}, True, 'fits the schema: {"total":3}'),
        (Check(TOTAL), '```json\n{"total": 3}\n```', True, 'fits the schema: {"total":3}'),
        (Check(TOTAL), {"total": "3"}, False, "at $.total, '3' is not of type 'number'"),
        (Check(TOTAL), "x" * 9_000, False, "is not of type 'object'"),
        (Check({"type": "integer"}), "42", False, "not of type 'integer'"),
        (Check(pattern=r"\d+ passed"), "ok: 12 passed", True, '"12 passed" at character 4'),
        (Check(pattern="완료"), {"status": "실패"}, False, "Nothing matches /완료/"),
        (Check(file="*.pdf"), None, True, "has 1,234 bytes, SHA-256 abc"),
        (Check(file="report [1].pdf"), None, True, "has 1,234 bytes"),
        (Check(pattern="ok", file="*.csv"), "ok", False, "The step's files: report [1].pdf"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_finding_carries_its_evidence(check, output, passed, evidence):
    finding = judge(CheckTask("step", check, output, FILES))
    assert finding.passed is passed
    assert evidence in finding.evidence
    assert len(finding.evidence) < 500


@pytest.mark.parametrize(
    "check",
    [
        Check({"type": "thing"}),
        Check({"$schema": 7}),
        Check({"$ref": "#"}),
        Check({"$ref": "#/$defs/absent"}),
        Check({"pattern": "("}),
        Check(pattern="("),
    ],
)
def test_a_faulty_check_is_not_blamed_on_the_result(check):
    with pytest.raises(Invalid, match="The check's"):
        judge(CheckTask("step", check, "text"))


def test_a_schema_is_never_fetched(tmp_path):
    """Both of these hold a schema that anything fits."""
    (tmp_path / "any.json").write_text("{}")
    with ScriptedModel() as server:
        for url in (f"{server.url}/models", (tmp_path / "any.json").as_uri()):
            with pytest.raises(Invalid, match="Nothing is fetched"):
                judge(CheckTask("step", Check({"$ref": url}), "text"))


async def test_an_endless_pattern_is_stopped_and_holds_up_no_other_check():
    async with aclosing(Checker()) as checker:
        agent = Agent(Card(CHECKER), checker.check)
        endless = CheckTask("step", Check({"pattern": "^(a+)+$"}), "a" * 64 + "!")
        slow = asyncio.create_task(run_agent(agent, endless))
        assert (await run_agent(agent, CheckTask("step", Check(pattern="b"), "abc"))).output.passed
        with pytest.raises(Fail, match="did not finish"):
            await slow
        assert (await run_agent(agent, CheckTask("step", Check(pattern="c"), "abc"))).output.passed
