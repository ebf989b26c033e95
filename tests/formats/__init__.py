"""A dump of each store format that was ever released, and what is in it.

`python -m tests.formats` adds the current one. A dump that is there is never written again.
"""

from pathlib import Path

from dure.sdk import Ask, Field, Output, agent

FOLDER = Path(__file__).parent


@agent(repeatable=True)
async def report(task):
    """Writes a report as a file."""
    return Output(task.input, files=[await task.upload("보고서".encode(), "report.txt")])


@agent
async def form(task):
    """Asks for an account."""
    if not task.answers:
        return Ask("Which account?", [Field("account")], checkpoint="asked")
    return f"{task.checkpoint} {task.answers['account']}"


def plan(agent_name, **fields):
    first = {"id": "first", "agent": "report", "input": "one \x00 😀"}
    return {"steps": [first, {"id": "second", "agent": agent_name, **fields}]}
