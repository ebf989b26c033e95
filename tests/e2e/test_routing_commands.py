"""The commands for the catalogue, feedback, learning and scoring search."""

import json

from dure.sdk import Task, agent
from tests.support.processes import dure
from tests.support.stack import Stack
from tests.support.waiting import until


@agent(repeatable=True)
async def shout(task: Task) -> str:
    """Writes a text in \x1b[31mcapitals."""
    return task.input.upper()


async def test_list_search_rate_and_reset(settings):
    async def learned():
        return json.loads((await dure(settings, "learning", "--json")).stdout)["agents"]

    async def rated():
        return any(it["failures"] for it in await learned())

    async with Stack(settings, "executor", "hub", "gateway") as stack:
        await stack.host(shout)
        listing = (await dure(settings, "agents", "list")).stdout
        assert listing.splitlines()[1].split()[:2] == ["shout", "online"]
        assert "\x1b" not in listing
        found = await dure(settings, "agents", "search", "write", "this", "text")
        assert found.returncode == 0, found.stderr
        assert found.stdout.split()[:5] == ["AGENT", "SCORE", "KEYWORDS", "DESCRIPTION", "shout"]
        assert "keywords alone" in found.stderr

        plan = {"steps": [{"id": "s", "agent": "shout", "input": "hi"}]}
        await (await stack.client.submit(plan=plan)).result()
        assert (await dure(settings, "feedback", "last", "bad")).returncode == 0
        await until(rated)
        assert (await dure(settings, "learning", "reset")).returncode == 2
        assert (await dure(settings, "learning", "reset", "shout")).returncode == 0
        assert await learned() == []


async def test_eval_search(settings, tmp_path):
    cards = [{"name": "sky", "description": "Weather."}, {"name": "post", "description": "Mail."}]
    queries = [{"query": "weather", "relevant": ["sky"]}, {"query": "rain", "relevant": ["sky"]}]
    for name, rows in (("cards", cards), ("queries", queries)):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    scored = await dure(settings, "eval", "search", tmp_path, "--json")
    assert json.loads(scored.stdout)["ndcg_at_5"] == 0.5
    (tmp_path / "queries.jsonl").write_text('{"query": "rain", "relevant": ["skye"]}')
    refused = await dure(settings, "eval", "search", tmp_path)
    assert (refused.returncode, "Did you mean 'sky'?" in refused.stderr) == (2, True)
