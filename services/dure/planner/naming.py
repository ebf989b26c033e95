"""Ids and titles for the steps that the planner writes."""

import re
from collections.abc import Container
from itertools import count
from typing import Final
from unicodedata import normalize

from dure.events.templates import BUILT_IN

TITLE_CHARS: Final = 80


def step_id(agent: str, taken: Container[str]) -> str:
    """The agent's name, made fit for a template and numbered if it is taken."""
    stem = re.sub(r"[^\w-]+", "-", normalize("NFC", agent))[:100].strip("-_") or "step"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in taken and name not in BUILT_IN)


def title(text: str) -> str:
    line = " ".join(text[: TITLE_CHARS * 4].split()).partition(". ")[0].rstrip(".")
    line = line[:1].upper() + line[1:]
    return line if len(line) <= TITLE_CHARS else f"{line[: TITLE_CHARS - 1]}…"


def output_of(step: str) -> str:
    return f"{{{{{step}.output}}}}"
