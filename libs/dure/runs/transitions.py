"""Every legal change of a step's status."""

from typing import Final

from dure.events import facts as f
from dure.events.views import Status

_ENDINGS: Final[dict[type[f.StepFact], Status]] = {
    f.StepBlocked: Status.BLOCKED,
    f.StepFailed: Status.FAILED,
    f.StepSkipped: Status.SKIPPED,
    f.StepCanceled: Status.CANCELED,
}
_AGAIN: Final[dict[type[f.StepFact], Status]] = {f.StepRetried: Status.PENDING}

TRANSITIONS: Final[dict[Status, dict[type[f.StepFact], Status]]] = {
    Status.PENDING: {
        f.StepHeld: Status.PENDING,
        f.StepRequested: Status.REQUESTED,
        f.StepDone: Status.DONE,
        **_ENDINGS,
    },
    Status.REQUESTED: {
        f.StepHeld: Status.REQUESTED,
        f.StepRequested: Status.REQUESTED,
        f.StepAcknowledged: Status.ACKNOWLEDGED,
        **_AGAIN,
        **_ENDINGS,
    },
    Status.ACKNOWLEDGED: {
        f.StepStarted: Status.WORKING,
        f.StepDone: Status.DONE,
        **_AGAIN,
        **_ENDINGS,
    },
    Status.WORKING: {f.StepDone: Status.DONE, **_AGAIN, **_ENDINGS},
    Status.BLOCKED: {
        f.StepResumed: Status.PENDING,
        f.StepStarted: Status.WORKING,
        f.StepDone: Status.DONE,
        **_AGAIN,
        **_ENDINGS,
    },
    Status.DONE: {f.StepVerified: Status.VERIFIED, **_AGAIN, **_ENDINGS},
    Status.VERIFIED: _AGAIN,
    Status.FAILED: _AGAIN,
    Status.SKIPPED: _AGAIN,
    Status.CANCELED: _AGAIN,
}

MOVES: Final = frozenset(kind for row in TRANSITIONS.values() for kind in row)
"""The facts that the table governs. The others leave a step's status as it is."""


class IllegalTransition(AssertionError):
    """A fault in the executor, never in its input."""
