"""`dure eval planning`."""

import asyncio
from pathlib import Path
from statistics import fmean

from msgspec.structs import asdict

from dure.cli.jsonl import find_sets, read_jsonl
from dure.cli.options import Json
from dure.cli.output import print_json, print_table, warn
from dure.events.cards import Card
from dure.events.errors import Unavailable
from dure.llm import ModelError, open_model
from dure.planner.catalog import Catalog
from dure.planner.evaluation import Labelled, Offline, Scores, score
from dure.search.local import open_index
from dure.settings import load_settings

_FIGURES = ("node_f1", "edge_f1", "candidate_recall")


def eval_planning(directory: Path, /, *, json: Json = False) -> None:
    """Score plans against the expected agents and edges. It uses the model if one is set.

    Parameters
    ----------
    directory
        A folder with `cards.jsonl` and `requests.jsonl`, or a folder of such folders.
    """
    folders = find_sets(directory, "requests.jsonl")
    try:
        sets = {name: asyncio.run(_score(folder)) for name, folder in folders.items()}
    except ModelError as error:
        raise Unavailable(str(error)) from None
    means = {name: fmean(getattr(one, name) for one in sets.values()) for name in _FIGURES}
    if json:
        print_json(means | {"sets": {name: asdict(one) for name, one in sets.items()}})
        return
    rows = [
        (name, one.requests, *(f"{getattr(one, figure):.3f}" for figure in _FIGURES))
        for name, one in sets.items()
    ]
    rows.append(("mean", "", *(f"{value:.3f}" for value in means.values())))
    print_table(("set", "requests", *_FIGURES), rows)


async def _score(folder: Path) -> Scores:
    settings = load_settings()
    cards = read_jsonl(folder / "cards.jsonl", Card)
    rows = read_jsonl(folder / "requests.jsonl", Labelled)
    async with open_model(settings, "planner") as model, open_index(settings, cards) as index:
        if index.embedder is None:
            warn(f"{folder.name}: searching by keywords alone: {index.reason}")
        return await score(rows, Catalog(Offline(index)), model)
