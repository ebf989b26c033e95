"""The Node example, on the official NATS client and with only a caller's rights."""

import asyncio
import os
import shutil
import signal
import subprocess
from asyncio.subprocess import PIPE
from pathlib import Path
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from dure.cli.logins import password_variable
from dure.settings import Settings
from tests.support.in_process import dure
from tests.support.processes import environment
from tests.support.servers import Nats
from tests.support.stack import Stack, fresh_settings

EXAMPLE = Path(__file__).parents[2] / "examples" / "node-caller"
USERS = ("admin", "service", "operator", "shop")


@pytest.fixture
def folder(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "service", symlinks=True)
    install = ["npm", "install", "--prefer-offline", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=copy, check=True, timeout=150)
    return copy


@pytest.fixture
async def guarded_url(tmp_path):
    printed = await dure(Settings(data=str(tmp_path)), "permissions", "--caller", "shop")
    passwords = {password_variable(user): f"p-{user}" for user in USERS}
    with patch.dict(os.environ, passwords), Nats(printed.stdout) as server:
        yield lambda user: server.url.replace("://", f"://{user}:p-{user}@")


async def test_tickets_are_submitted_and_their_results_read_later(folder, guarded_url, tmp_path):
    settings = fresh_settings(guarded_url("admin"), tmp_path, namespace="dure")
    env = environment(replace(settings, nats_url=guarded_url("shop")))

    async def node(*arguments):
        return await asyncio.create_subprocess_exec(
            "node", *arguments, cwd=folder, env=env, stdout=PIPE, stderr=PIPE
        )

    async def submit(ticket, text):
        return b"".join(await (await node("submit.js", ticket, text)).communicate()).decode()

    async def results_until(last):
        reader, lines = await node("results.js"), set()
        try:
            while last not in lines and (line := await reader.stdout.readline()):
                lines.add(line.decode().strip())
        finally:
            reader.send_signal(signal.SIGINT)
            assert (await reader.communicate())[1] == b""
        return lines

    billing = "Ticket 17 completed: For the billing desk"
    shipping = "Ticket 18 completed: For the shipping desk"
    async with Stack(settings, agents=[folder / "triage.py"]) as stack:
        accepted = await submit("17", "Triage this ticket: I was charged twice")
        await (await stack.client.run(accepted.split()[-1])).result()
        assert await submit("17", "Triage this ticket: I was charged twice") == accepted
        assert "not taken: A submission needs a `text`" in await submit("19", "")
        await submit("18", "Triage this ticket: my parcel is late")
        assert await results_until(shipping) == {billing, shipping}
