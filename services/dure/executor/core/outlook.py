"""When a run's caller must be told, and when the run must be looked at again."""

from typing import Final

from dure.runs.state import NEVER, Run

_RESULT_AGAIN_S: Final = 5.0


def outlook(run: Run) -> tuple[object, ...]:
    """A waiting caller is told whenever this changes."""
    return run.ended and run.ended.seq, run.unknown, *run.questions.values()


def due_at(run: Run, stored: float | None, now: float, *, told: bool) -> float | None:
    """The time to store, by which a sweep finds the run if everything else is lost."""
    wanted = run.wake_at
    if run.ended:
        # It stays due until the bus has confirmed its result.
        wanted = min(wanted, now + _RESULT_AGAIN_S if told else stored or NEVER)
    if wanted == NEVER:
        return None
    # A time that is early enough is left alone, which spares the index a write.
    return stored if stored is not None and now < stored <= wanted else wanted
