"""Works out from a run's journal what its steps with an unknown outcome were given."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

from dure.cli.gateway import Gateway
from dure.cli.outcome import Work
from dure.cli.output import warn
from dure.events import facts
from dure.events.base import decode
from dure.events.errors import DureError
from dure.events.values import FileRef
from dure.events.views import RunView
from dure.events.work import idempotency_key
from dure.runs.apply import apply, begin
from dure.runs.rendering import step_input
from dure.runs.state import Run, Step


@dataclass
class _Source:
    run: Run
    gateway: Gateway

    def stored_value(self, file: FileRef) -> Any:
        return decode(b"".join(self.gateway.download(file)), object)

    def work(self, step: Step) -> Work:
        key = idempotency_key(self.run.id, step.id, step.generation)
        try:
            return Work(step_input(self, step), key)
        except DureError as error:  # The key is still of use.
            warn(f"The input of step {step.id!r} cannot be read: {error}")
            return Work(None, key)


def work_in_doubt(gateway: Gateway, view: RunView) -> dict[str, Work]:
    """By step, as of its last request: what a template refers to may have changed since."""
    unknown = {step.id for step in view.steps if step.unknown}
    work: dict[str, Work] = {}
    with closing(gateway.events(view.id)) as events:
        accepted = next(filter(None, events))
        assert isinstance(accepted, facts.RunAccepted)
        source = _Source(begin(accepted), gateway)
        for event in events:
            if event is None:
                break
            if not isinstance(event, facts.Fact):
                continue
            apply(source.run, event)
            if isinstance(event, facts.StepRequested) and event.step in unknown:
                work[event.step] = source.work(source.run.steps[event.step])
            if event.seq >= view.seq:
                break
    return work
