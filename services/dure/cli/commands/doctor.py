"""`dure doctor`."""

import asyncio
import logging

from dure.cli.checkup import examine
from dure.cli.options import Json
from dure.cli.output import Exit, print_json, say
from dure.settings import load_settings


def doctor(*, json: Json = False) -> Exit:
    """Check the bus, the store, each service, the model, the agents and stuck runs.

    It changes nothing. A configured model gets one short request. The exit code is 1 if a
    check fails; warnings leave it 0.
    """
    logging.getLogger("dure").addHandler(logging.NullHandler())  # The findings say it all.
    findings = asyncio.run(examine(load_settings()))
    healthy = all(finding.status != "fail" for finding in findings)
    if json:
        print_json({"ok": healthy, "checks": findings})
    else:
        for finding in findings:
            say(f"{finding.status:<5} {finding.part:<11} {finding.detail}")
    return Exit.OK if healthy else Exit.FAILED
