"""Says in a sentence what a run is waiting for."""

import re
from typing import Final

from dure.events.values import excerpt
from dure.events.views import Status
from dure.runs.state import LEASED, STAGES, Run, Step

_KEYS: Final = {
    "scope": "the scope {!r}, which another step owns",
    "slot": "a free slot of {!r}, which is at its concurrency limit",
    "action": "the action {!r}",
}
_HELD: Final = re.compile(r"(It|Step \S+) waits for a worker: ")


def lacks_worker(sentence: str | None) -> bool:
    """Whether `why` has said that no worker can take a step."""
    return bool(_HELD.match(sentence or ""))


def why(run: Run) -> str:
    if run.questions and not run.unknown:
        question = next(iter(run.questions.values()))
        return f"It waits for an answer to question {question.id}: {excerpt(question.text)}"
    if not run.began:
        return "It waits for the conversation's earlier message to be dealt with."
    ready = [step for step in run.steps.values() if not (step.finished or step.unmet)]
    if not ready:
        return "It waits for the executor."
    step = min(ready, key=lambda step: _urgency(run, step))
    alike = sum(_urgency(run, other) == _urgency(run, step) for other in ready) - 1
    more = f" {alike:,} more {'step is' if alike == 1 else 'steps are'} in that state."
    return _sentence(run, step) + (more if alike else "")


def _urgency(run: Run, step: Step) -> int:
    if step.blocked:
        return 0 if step.blocked.waits == "operator" else 6
    if step.held:
        return 1
    if step.status is Status.PENDING:
        return 2 if step.id in run.holdings or step.retried else 7
    return 3 if step.status is Status.REQUESTED else 4


def _sentence(run: Run, step: Step) -> str:
    who = step.agent or "the team"
    name = "It" if step.role in STAGES else f"Step {step.id!r}"
    holding = run.holdings.get(step.id)
    if step.blocked and step.blocked.waits == "operator":
        return (
            f"The outcome of step {step.id!r} is unknown: {step.blocked.reason} An operator must "
            f"find out, then run `dure resolve {run.id} {step.id} retry`, `done` or `skip`."
        )
    if step.lingering:
        return f"{name} waits for the worker of its last attempt to stop."
    if step.held:
        return f"{name} waits for a worker: {step.held.reason}"
    if holding and holding.wanted:
        keys = (key.name.split(":", 2) for key in holding.wanted)
        return f"{name} waits for {' and '.join(_KEYS[k[0]].format(k[2]) for k in keys)}."
    if step.status is Status.REQUESTED:
        return f"{name} waits for a worker of {who!r} to take the request."
    if step.status in LEASED:
        return f"{name} waits for {who!r}, which is working on attempt {step.attempt}."
    if step.status is Status.PENDING and step.retried:
        return f"{name} waits to be tried again: {excerpt(step.retried.reason)}"
    return f"{name} waits for {'a person' if step.need else 'other steps'}."
