"""Waiting on a condition, in place of sleeping."""

import asyncio
import inspect
import time

POLL_S = 0.02


async def until(condition, timeout_s=60):
    """Returns the first true value of `condition()`, which may be a coroutine function."""
    deadline = time.monotonic() + timeout_s
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        _check(condition, deadline)
        await asyncio.sleep(POLL_S)


def block_until(condition, timeout_s=60):
    """`until` for code with no event loop."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        _check(condition, deadline)
        time.sleep(POLL_S)
    return value


def _check(condition, deadline):
    if time.monotonic() > deadline:
        raise TimeoutError(f"{getattr(condition, '__qualname__', condition)} never held")
