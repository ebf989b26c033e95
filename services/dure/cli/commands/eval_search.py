"""`dure eval search`."""

import asyncio
from pathlib import Path
from statistics import fmean

from dure.cli.jsonl import find_sets, read_jsonl
from dure.cli.options import Json
from dure.cli.output import print_json, print_table, warn
from dure.events.cards import Card
from dure.search.evaluation import Labelled, Method, Scores, evaluate
from dure.settings import load_settings

_FIGURES = ("ndcg_at_5", "recall_at_5")


def eval_search(
    directory: Path, /, *, method: Method = "dure", rerank: bool = True, json: Json = False
) -> None:
    """Score how well search ranks agents. It needs no services.

    Parameters
    ----------
    directory
        A folder with `cards.jsonl` and `queries.jsonl`, or a folder of such folders.
    method
        Dure's search, or the textbook hybrid that is its baseline.
    rerank
        Whether the diversity rerank is applied.
    """
    folders = find_sets(directory, "queries.jsonl")
    sets = {name: _score(folder, method, rerank) for name, folder in folders.items()}
    means = {name: fmean(getattr(one, name) for one in sets.values()) for name in _FIGURES}
    for name, one in sets.items():
        if one.note:
            warn(f"{name}: {one.note}")
    if json:
        print_json(means | {"sets": sets})
        return
    rows: list[tuple[object, ...]] = [
        (name, one.cards, one.queries, f"{one.ndcg_at_5:.3f}", f"{one.recall_at_5:.3f}")
        for name, one in sets.items()
    ]
    rows.append(("mean", "", "", *(f"{value:.3f}" for value in means.values())))
    print_table(("set", "cards", "queries", *_FIGURES), rows)


def _score(folder: Path, method: Method, rerank: bool) -> Scores:
    cards = read_jsonl(folder / "cards.jsonl", Card)
    rows = read_jsonl(folder / "queries.jsonl", Labelled)
    return asyncio.run(evaluate(load_settings(), cards, rows, method, rerank=rerank))
