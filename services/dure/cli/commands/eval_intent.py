"""`dure eval intent`."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dure.classifier.classify import Classifier
from dure.classifier.evaluation import Row, Scores, evaluate
from dure.classifier.likeness import Likeness
from dure.cli.jsonl import read_jsonl
from dure.cli.options import Json
from dure.cli.output import print_json, print_table, say
from dure.llm import model_for
from dure.settings import load_settings


def eval_intent(
    file: Path,
    /,
    *,
    mistakes: Annotated[bool, Parameter(negative=())] = False,
    json: Json = False,
) -> None:
    """Score how messages are classified. It uses the model if one is set, and needs no services.

    Parameters
    ----------
    file
        JSON Lines with `message`, `intent`, and optionally `history` and `pending_question`.
    mistakes
        Also list the rows it got wrong.
    """
    scores = asyncio.run(_score(read_jsonl(file, Row)))
    if json:
        print_json(scores)
        return
    figures = {
        "rows": scores.rows,
        "accuracy": scores.accuracy,
        **{f"accuracy, {intent}": share for intent, share in scores.by_intent.items()},
        "pending, not an answer: rows": scores.pending_not_answer_rows,
        "pending, not an answer: accuracy": scores.pending_not_answer_accuracy,
        "skips a model: share": scores.skips_model_share,
        "skips a model: accuracy": scores.skips_model_accuracy,
        "model calls": scores.model_calls,
    }
    print_table(("figure", "value"), [pair for pair in figures.items() if pair[1] is not None])
    if mistakes and scores.mistakes:
        say()
        rows = [(wrong.expected, wrong.got, wrong.message) for wrong in scores.mistakes]
        print_table(("expected", "got", "message"), rows)


async def _score(rows: list[Row]) -> Scores:
    settings = load_settings()
    async with AsyncExitStack() as stack:
        if model := model_for(settings, "classifier"):
            await stack.enter_async_context(model)
        likeness = await stack.enter_async_context(Likeness(settings))
        return await evaluate(Classifier(likeness, model), rows)
