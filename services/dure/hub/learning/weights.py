"""How an outcome moves a weight and a capability vector. No I/O."""

from collections.abc import Iterable
from typing import Final

import numpy as np

from dure.hub.learning.lessons import Lesson
from dure.search.embedder import Vectors
from dure.store.learning import Weight

ALPHA: Final = 0.9
PRIOR: Final = 0.8
"""Of an agent or edge with no history. It is high, so that a newcomer gets its chance."""
PRUNE_BELOW: Final = 0.3
ANYONE: Final = ""
"""The sender under which an agent's whole record is kept."""

Weights = dict[tuple[str, str], Weight]


def by_edge(rows: Iterable[Weight]) -> Weights:
    return {(row.sender, row.agent): row for row in rows}


def learn(weights: Weights, lesson: Lesson, task: Vectors | None, model: str | None) -> Weights:
    """The rows that the lesson changes."""
    changed: Weights = {}
    for sender in {ANYONE, lesson.sender or ANYONE}:
        row = weights.get((sender, lesson.agent)) or Weight(sender, lesson.agent, PRIOR)
        kept = ALPHA**lesson.counts
        row = row._replace(
            weight=kept * row.weight + (1 - kept) * lesson.succeeded,
            successes=row.successes + lesson.succeeded,
            failures=row.failures + (not lesson.succeeded),
        )
        if sender == ANYONE and task is not None:
            row = _with_task(row, task, model, lesson)
        changed[sender, lesson.agent] = row
    return changed


def capability(row: Weight | None, model: str | None) -> Vectors | None:
    """A moving sum of the tasks that went well, less those that did not. At most 1 long."""
    if row is None or row.capability is None or row.model != model:
        return None
    return np.frombuffer(row.capability, np.float32)


def _with_task(row: Weight, task: Vectors, model: str | None, lesson: Lesson) -> Weight:
    before, kept = capability(row, model), ALPHA**lesson.counts
    vector = (1 - kept) * (task if lesson.succeeded else -task)
    if before is not None:
        vector += kept * before
    return row._replace(capability=vector.astype(np.float32).tobytes(), model=model)
