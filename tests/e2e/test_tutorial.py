"""The tutorial's files, taken from the page, do what the page says."""

import asyncio
import re
import sys
from pathlib import Path

from tests.support.processes import dure, environment
from tests.support.stack import Stack
from tests.support.terminal import Terminal

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()


async def test_the_tutorial(settings, tmp_path):
    for name, source in re.findall(r"```\w+\n# file: (\S+)\n(.*?)```", PAGE, re.S):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)

    async with Stack(settings, agents=[tmp_path / "agents"]):
        with Terminal(settings, "ask", "Order 4 coffees") as terminal:
            await terminal.shows("Which size?")
            terminal.type("large")
            await terminal.shows("yes or no")
            terminal.type("yes")
            assert await terminal.exit_code() == 0
        assert terminal.text.splitlines()[-1] == "Ordered 4 large for $20."

        assert (await dure(settings, "run", tmp_path / "coffee.yaml", "2 coffees")).returncode == 3
        assert "Buy 2 small for $6" in (await dure(settings, "answer", "last", "small")).stdout
        assert (await dure(settings, "answer", "last", "yes")).stdout == "Ordered 2 small for $6.\n"

        program = await asyncio.create_subprocess_exec(
            sys.executable,
            tmp_path / "call.py",
            env=environment(settings),
            stdout=asyncio.subprocess.PIPE,
        )
        assert (await program.communicate())[0] == b"6 small for $18\n"
