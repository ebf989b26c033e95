"""Finds the parts of a request that a plan made by rules has no agent for, and says so."""

import re
from collections.abc import Collection, Sequence
from typing import Final

from dure.events.cards import Card
from dure.planner.analysis import Clause
from dure.planner.matching import VAGUE, Searches, is_plausible
from dure.planner.naming import title
from dure.planner.reading import card_terms
from dure.runs.spoken import in_korean
from dure.search.text import terms

_MANNER: Final = re.compile(
    r"(?:please\s+)?(?:make\s+(?:it|them|sure)|use|keep|be|do\s+not|don't|return|print|display)\b"
    r"|(?:i|we)\s+(?:need|want)\s+(?:it|them|this|that)\b"
    r"|.*(?:게|히|로)\s*(?:해\s?줘|해\s?주세요|부탁\w*)\W*$",
    re.I,
)
"""It says how to do the work, and is no further work."""
_KOREAN_ORDER: Final = re.compile(r"(?:줘|줄래|주세요|해|해라|고|나서|[뒤후]에?|다음에?)\W*$")
_ABOUT_THE_ANSWER: Final = frozenset(terms("result answer output 결과 보여줘 말해줘"))


def unserved(found: Searches, planned: Collection[Card]) -> list[Clause]:
    """The clauses that ask for work which no agent of the plan fits."""
    names = {card.name for card in planned}
    known = frozenset[str]().union(*map(card_terms, planned))
    left = [
        clause
        for clause, hits in found.clauses
        if _asks_for_work(clause)
        and not any(hit.card.name in names and is_plausible(hit) for hit in hits)
        and known.isdisjoint(_subject(clause))
    ]
    # If no clause stands out, the plan was made for the request as a whole.
    return left if len(left) < len(found.clauses) else []


def _subject(clause: Clause) -> frozenset[str]:
    return frozenset(terms(clause.words)) - VAGUE - _ABOUT_THE_ANSWER


def _asks_for_work(clause: Clause) -> bool:
    korean = in_korean(clause.words)
    asks = _KOREAN_ORDER.search(clause.words) if korean else clause.asks or clause.ordered
    return bool(asks and _subject(clause) and not _MANNER.match(clause.words))


def notice(clauses: Sequence[Clause]) -> str | None:
    lines = (
        f"맞는 에이전트가 없어 계획에서 빠진 부분: “{title(clause.text)}”"
        if in_korean(clause.words)
        else f"No agent fits this part, so the plan left it out: “{title(clause.text)}”"
        for clause in clauses
    )
    return "\n".join(lines) or None
