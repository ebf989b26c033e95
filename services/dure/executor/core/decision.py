"""One run's share of a batch: the facts decided, and what is to be sent once they are stored."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from dure.events import facts as f
from dure.events.cards import Card
from dure.events.errors import DureError, Problem
from dure.events.values import FileRef
from dure.events.work import Verdict
from dure.executor.core.inputs import Input, Lookup, Steered, StoredValue, World
from dure.runs.apply import apply, begin
from dure.runs.state import Run, Step


class Missing(Exception):
    """The decision goes on from where it was once the lookup's answer is in `known`."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup


class Dispatch(Struct, gc=False):
    agent: str
    queue: str
    name: str
    """Unique to the turn, so that the queue holds it once."""
    request: bytes


class Decision:
    run: Run

    def __init__(
        self, run_id: str, run: Run | None, inputs: Iterable[Input], world: World, now: float
    ) -> None:
        self.run_id, self.world, self.now = run_id, world, now
        self.settings = world.settings
        self.exists = run is not None
        if run is not None:
            self.run = run
        self.inputs = deque(inputs)
        self.known: dict[Lookup, Any] = {}
        self.expired_by = 0.0
        """Leases that ended before this time expire in this decision."""
        self.ticked = self.resend = False

        self.facts: list[f.Fact] = []
        self.dispatches: list[Dispatch] = []
        self.rendered_bytes = 0
        self.abandoned: list[Step] = []
        """Canceled while no worker had them, though their remote agent still waits."""
        self.verdicts: list[tuple[str, str, Verdict]] = []
        """With the agent's token and the worker."""
        self.notices: list[f.Event] = []
        self.relays: list[Steered] = []
        self.problems: dict[int, Problem] = {}
        """Why an input was refused, by its `id()`."""
        self.announce = False
        """Say how the run stands even if that has not changed."""

    def record(self, fact: f.Fact) -> None:
        """Stamps a new fact and applies it, so that the rest of the decision sees it."""
        force_setattr(fact, "run", self.run_id)
        force_setattr(fact, "seq", self.run.seq + 1 if self.exists else 1)
        force_setattr(fact, "at", self.now)
        if type(fact) is f.RunAccepted:
            self.run, self.exists = begin(fact), True
        else:
            apply(self.run, fact)
        self.facts.append(fact)

    def look_up(self, lookup: Lookup) -> Any:
        try:
            found = self.known[lookup]
        except KeyError:
            raise Missing(lookup) from None
        if isinstance(found, DureError):
            raise found
        return found

    def stored_value(self, file: FileRef) -> Any:
        return self.look_up(StoredValue(file))

    def wake(self, step: str | None, at: float) -> None:
        """Has the step, or the run itself, looked at again by then."""
        run = self.run
        if at < run.timers.get(step, at + 1):
            run.timers[step] = at
        if at < run.wake_at:
            run.wake_at = at

    def card(self, agent: str) -> Card | None:
        record = self.world.agents.get(agent)
        return record.card if record else None

    def may_use(self, agent: str) -> bool:
        card = self.card(agent)
        return card is not None and card.allows(self.run.principal)
