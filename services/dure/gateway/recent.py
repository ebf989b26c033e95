"""The runs that were just submitted here, so that the wait that usually follows needs no query."""

import time
from collections import OrderedDict
from typing import Final, NamedTuple

from dure.events.views import RunView
from dure.sdk import Client
from dure.sdk.watching import Watch, at_rest

_KEPT_S: Final = 5.0


class _Submitted(NamedTuple):
    accepted: RunView
    watch: Watch | None
    """It goes on hearing the run's updates until the run ends or blocks."""
    until: float

    @property
    def latest(self) -> RunView:
        return (self.watch and self.watch.view) or self.accepted


class Recent:
    def __init__(self) -> None:
        self._runs: OrderedDict[str, _Submitted] = OrderedDict()

    async def add(self, client: Client, view: RunView) -> None:
        now, watch = time.monotonic(), None
        if not at_rest(view):
            watch = await client.watch(view.id)
            await watch.release()
        self._runs[view.id] = _Submitted(view, watch, now + _KEPT_S)
        while next(iter(self._runs.values())).until < now:
            self._runs.popitem(last=False)

    def take(self, run_id: str) -> RunView | None:
        """Once only, and not for long, as the run may be opened again elsewhere."""
        found = self._runs.pop(run_id, None)
        return found.latest if found and found.until > time.monotonic() else None
