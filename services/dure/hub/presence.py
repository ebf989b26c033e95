"""Which workers are there. Every replica hears every announcement, so none is written down.

Time here passes only while the replica is listening. A hub that restarts, stalls or loses the
bus therefore takes nobody's silence for absence.
"""

from dataclasses import dataclass
from typing import Final

from dure.events.cards import AgentRecord, Card, Profile
from dure.events.hub import ANNOUNCE_EVERY_S, OFFLINE_AFTER_S, Announce

NEW_FOR_S: Final = ANNOUNCE_EVERY_S / 2
"""Long enough for a worker's first announcement to be answered, and over before its second."""


@dataclass(slots=True)
class _Worker:
    announce: Announce
    first_at: float
    last_at: float


class Presence:
    def __init__(self) -> None:
        self._now = 0.0
        self._workers: dict[str, dict[str, _Worker]] = {}
        self._presumed: dict[tuple[str, Profile], float] = {}

    def presume(self, record: AgentRecord) -> None:
        """At the start: the stored profiles have workers that are yet to be heard."""
        for profile in record.profiles:
            self._presumed[record.card.name, profile] = self._now + OFFLINE_AFTER_S

    def hear(self, announce: Announce) -> None:
        workers = self._workers.setdefault(announce.card.name, {})
        known = workers.get(announce.worker)
        first_at = known.first_at if known and known.announce.card == announce.card else self._now
        workers[announce.worker] = _Worker(announce, first_at, self._now)
        if (key := (announce.card.name, announce.profile)) in self._presumed:
            # Announcements are arriving, so any other worker of this profile is heard soon.
            self._presumed[key] = min(self._presumed[key], self._now + ANNOUNCE_EVERY_S + 1)

    def advance(self, seconds: float) -> None:
        self._now += seconds
        self._presumed = {key: end for key, end in self._presumed.items() if end > self._now}
        since = self._now - OFFLINE_AFTER_S
        for name, workers in list(self._workers.items()):
            for worker in [worker for worker, it in workers.items() if it.last_at <= since]:
                del workers[worker]
            if not workers:
                del self._workers[name]

    def workers(self, name: str) -> tuple[str, ...]:
        return tuple(self._workers.get(name, ()))

    def is_new(self, announce: Announce) -> bool:
        worker = self._workers.get(announce.card.name, {}).get(announce.worker)
        return worker is not None and self._now - worker.first_at < NEW_FOR_S

    def holds(self, card: Card) -> bool:
        """Whether a worker that is online announces just this card."""
        return any(announce.card == card for announce in self._online(card.name))

    def live(self, name: str, profiles: tuple[Profile, ...]) -> tuple[Profile, ...]:
        heard = [announce.profile for announce in self._online(name)]
        return tuple(it for it in profiles if it in heard or (name, it) in self._presumed)

    def _online(self, name: str) -> list[Announce]:
        return [it.announce for it in self._workers.get(name, {}).values() if it.announce.online]
