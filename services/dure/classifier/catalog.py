"""What the registered cards say about a message."""

import logging
from dataclasses import dataclass
from typing import Any, Final

from dure.bus import Bus
from dure.classifier.signals import READ_CHARS
from dure.events.errors import DureError
from dure.events.hub import Agents, Found, Hit, HubCall, ListAgents, SearchAgents
from dure.events.values import excerpt

log = logging.getLogger(__name__)

_PATIENCE_S: Final = 3.0
_COVERAGE_MIN: Final = 0.5
_SIMILARITY_MIN: Final = 0.45
_NEAR_THE_BEST: Final = 0.8


@dataclass(frozen=True)
class Catalog:
    """The agents that one principal may use. If the hub is away, there are none."""

    bus: Bus
    principal: str
    user: str | None

    async def matching(self, text: str) -> list[str]:
        """The agents whose cards are plainly about what the text is about."""
        found = await self._call(
            SearchAgents(text[:READ_CHARS], user=self.user, diverse=False), Found
        )
        hits = [hit for hit in found.hits if _is_close(hit)] if found else []
        return [hit.card.name for hit in hits if hit.score >= hits[0].score * _NEAR_THE_BEST]

    async def described(self) -> list[str]:
        listed = await self._call(ListAgents(), Agents)
        cards = [record.card for record in listed.agents if record.online] if listed else []
        return [
            f"{card.name}: {excerpt(' '.join(card.description.split()), 200)}" for card in cards
        ]

    async def _call(self, call: HubCall, kind: Any) -> Any:
        try:
            return await self.bus.call(
                self.bus.subjects.hub(self.principal), call, kind, _PATIENCE_S
            )
        except DureError as error:
            log.warning("Classifying without the cards: %s", error)
            return None


def _is_close(hit: Hit) -> bool:
    return (
        hit.parts.get("coverage", 0) >= _COVERAGE_MIN
        or hit.parts.get("similarity", 0) >= _SIMILARITY_MIN
    )
