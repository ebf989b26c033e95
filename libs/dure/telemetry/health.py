"""Whether this process can do its work: it has started, is not draining, and reaches its parts."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Final, Protocol

CHECK_TIMEOUT_S: Final = 2.0

Check = Callable[[], Awaitable[object]]
_checks: list[tuple[str, Check]] = []


class Life(Protocol):
    @property
    def ready(self) -> asyncio.Event: ...

    @property
    def stopping(self) -> asyncio.Event: ...


@contextmanager
def depending_on(name: str, check: Check) -> Iterator[None]:
    """The process is not ready while `check` raises or hangs."""
    _checks.append((name, check))
    try:
        yield
    finally:
        _checks.remove((name, check))


async def problems(life: Life) -> list[str]:
    """Why `/readyz` says no. Anyone may ask, so it gives no addresses."""
    if life.stopping.is_set():
        return ["stopping"]
    if not life.ready.is_set():
        return ["starting"]
    checks = list(_checks)
    outcomes = await asyncio.gather(
        *(asyncio.wait_for(check(), CHECK_TIMEOUT_S) for _, check in checks), return_exceptions=True
    )
    return sorted(
        {
            f"the {name} does not answer"
            for (name, _), outcome in zip(checks, outcomes, strict=True)
            if isinstance(outcome, BaseException)
        }
    )
