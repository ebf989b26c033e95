"""A command in a thread of the test's own process, which saves the start of an interpreter."""

import asyncio
import io
import os
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

from dure.cli.failures import exit_code_of
from dure.cli.main import dispatch
from tests.support.processes import environment


async def dure(settings, *arguments, **extra):
    """As `tests.support.processes.dure`, but one at a time."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    variables = patch.dict(os.environ, environment(settings, **extra), clear=True)
    with variables, redirect_stdout(out), redirect_stderr(err):
        code = await asyncio.to_thread(exit_code_of, lambda: dispatch(list(map(str, arguments))))
    return CompletedProcess(
        arguments, code, *(each.buffer.getvalue().decode() for each in (out, err))
    )
