"""The example of a stuck run, mended with the commands that its page gives."""

import shutil
from pathlib import Path

from msgspec.structs import replace

from tests.support.in_process import dure
from tests.support.plans import waiting_for
from tests.support.stack import Stack

EXAMPLE = Path(__file__).parents[2] / "examples" / "stuck-run"


async def test_it_is_mended_without_booking_twice(settings, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "shop", ignore=shutil.ignore_patterns("*.log"))
    agents = [folder / "shop.py"]
    async with Stack(settings, "executor", "hub", "gateway", "worker", agents=agents) as stack:
        started = await dure(settings, "run", folder / "plan.yaml", "3 mugs", "--detach")
        await waiting_for(await stack.client.run(started.stdout.strip()), "waits for a worker")
        assert "carrier" in (await dure(settings, "why", "last")).stdout

        async with Stack(replace(settings, capabilities="carrier"), "worker", agents=agents):
            followed = await dure(settings, "show", "last", "--follow")
            assert followed.returncode == 3
            assert "dure resolve" in followed.stdout
            assert (
                "limit of 2 s" in (await dure(settings, "trace", "last", "--step", "ship")).stdout
            )

            tracking = (folder / "bookings.log").read_text().split()[0]
            mended = await dure(settings, "resolve", "last", "ship", "done", "--output", tracking)

    assert mended.returncode == 0
    assert mended.stdout == f"Sent a parcel of 3 mugs. Track it with {tracking}.\n"
    assert (folder / "bookings.log").read_text() == f"{tracking} a parcel of 3 mugs\n"
