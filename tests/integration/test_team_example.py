"""`examples/team`, run with the commands on its page."""

import asyncio
import re
import shlex
from pathlib import Path

from tests.support.processes import dure
from tests.support.stack import Stack

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "team"
LINK = "draft.md, line 7: no heading for #harvest"
DOUBLED = "draft.md, line 3: “the” is doubled"
LONG = "draft.md, line 11: a sentence of 39 words"


async def test_the_commands_on_the_page_find_the_drafts_mistakes(settings):
    commands = re.findall(r"^dure (?!up)(.+)$", (EXAMPLE / "README.md").read_text(), re.MULTILINE)
    async with Stack(settings, agents=[EXAMPLE]):
        ask, *others = (dure(settings, *shlex.split(command), cwd=ROOT) for command in commands)
        done = [await ask, *await asyncio.gather(*others)]
    assert [(one.returncode, one.stderr) for one in done if one.returncode] == []
    asked, board, hierarchical, market, blackboard = (one.stdout for one in done)
    for answer in (asked, hierarchical, blackboard):
        assert all(mistake in answer for mistake in (LINK, DOUBLED, LONG))
    assert market.strip() == f"- {LINK}"
    assert re.search(r"Check the links\s+links\s+done", board)
