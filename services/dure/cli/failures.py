"""Ends a command with one line and an exit code, in place of a traceback."""

import os
import sys
from collections.abc import Callable

from dure.cli.output import Exit, warn
from dure.events.errors import DureError, Invalid, TooLarge, Unavailable


def exit_code_of(command: Callable[[], object]) -> int:
    """A command may return its own exit code."""
    try:
        code = command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except Exception as error:
        return _report(error)
    return code if isinstance(code, int) else Exit.OK


def _report(error: BaseException) -> Exit:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, BrokenPipeError):
        # The reader has seen enough. This keeps the flush at exit from failing again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.OK
    if isinstance(error, ImportError):
        error = _missing_extra(error)
    if not isinstance(error, DureError | OSError):
        raise error
    warn(f"dure: {error}")
    return Exit.REFUSED if isinstance(error, Invalid | TooLarge) else Exit.FAILED


def _missing_extra(error: ImportError) -> Exception:
    cause = error if error.name else error.__cause__
    if not isinstance(cause, ModuleNotFoundError) or (cause.name or "").startswith("dure"):
        return error
    return Unavailable(
        f"This command needs the `server` extra ({cause.name} is missing). "
        'Install Dure with it: pip install ".[server]" in a clone, or "WHEEL[server]".'
    )
