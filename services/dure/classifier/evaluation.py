"""Scores the classifier on labelled messages."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from dure.classifier.classify import Classifier
from dure.events.stages import ClassifyTask, Intent, OpenQuestion
from dure.events.values import FREE_TEXT, Question, Turn


class Row(msgspec.Struct):
    """Other keys of a row are not read, so they cannot reach the classifier."""

    message: str
    intent: Intent
    history: tuple[Turn, ...] = ()
    pending_question: str | None = None

    @property
    def task(self) -> ClassifyTask:
        if not self.pending_question:
            return ClassifyTask(self.message, self.history)
        question = Question("question", "step", self.pending_question, (FREE_TEXT,))
        return ClassifyTask(self.message, self.history, (OpenQuestion("run", question),))


class Mistake(msgspec.Struct):
    message: str
    expected: Intent
    got: Intent


class Scores(msgspec.Struct):
    """A figure is null if no row counts towards it."""

    rows: int
    accuracy: float | None
    by_intent: dict[str, float | None]
    pending_not_answer_rows: int
    pending_not_answer_accuracy: float | None
    skips_model_share: float | None
    skips_model_accuracy: float | None
    model_calls: int
    mistakes: list[Mistake]


class _Outcome(NamedTuple):
    row: Row
    got: Intent
    clear: bool


async def evaluate(classifier: Classifier, rows: Sequence[Row]) -> Scores:
    decisions = [await classifier.classify(row.task) for row in rows]
    outcomes = [
        _Outcome(row, decision.classification.intent, decision.clear)
        for row, decision in zip(rows, decisions, strict=True)
    ]
    pending = [
        o for o in outcomes if o.row.pending_question and o.row.intent != "parameter_response"
    ]
    return Scores(
        rows=len(rows),
        accuracy=_accuracy(outcomes),
        by_intent={
            intent: _accuracy(o for o in outcomes if o.row.intent == intent)
            for intent in sorted({row.intent for row in rows})
        },
        pending_not_answer_rows=len(pending),
        pending_not_answer_accuracy=_accuracy(pending),
        skips_model_share=_share(outcome.clear for outcome in outcomes),
        skips_model_accuracy=_accuracy(outcome for outcome in outcomes if outcome.clear),
        model_calls=sum(decision.usage.model_calls for decision in decisions),
        mistakes=[Mistake(r.message, r.intent, got) for r, got, _ in outcomes if got != r.intent],
    )


def _accuracy(outcomes: Iterable[_Outcome]) -> float | None:
    return _share(outcome.got == outcome.row.intent for outcome in outcomes)


def _share(cases: Iterable[bool]) -> float | None:
    counts = Counter(cases)
    return round(counts[True] / counts.total(), 4) if counts else None
