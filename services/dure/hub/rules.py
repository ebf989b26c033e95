"""How announcements and operators change an agent's listing. No I/O."""

import re
from typing import Final

from msgspec.structs import replace

from dure.events.cards import RESERVED_NAMES, AgentRecord, Card
from dure.events.errors import Invalid, NotFound, suggest
from dure.events.hub import AddAgent, Announce
from dure.events.limits import NAME_CHARS
from dure.hub.catalog import NOTHING, Listings
from dure.hub.presence import Presence
from dure.store.agents import Listing

_NAME: Final = re.compile(rf"(?=\S)[^\x00-\x1f\x7f]{{1,{NAME_CHARS}}}(?<=\S)")


def announced(presence: Presence, announce: Announce, listing: Listing, all_: Listings) -> Listing:
    if announce.worker in listing.barred:
        return listing
    record = listing.record
    if record is None or _replaces(presence, announce, record):
        check_card(announce.card, all_)
        listing = Listing(AgentRecord(announce.card, record.profiles if record else ()))
        record = listing.record
        assert record
    profiles = tuple(dict.fromkeys((*record.profiles, announce.profile)))
    if not announce.online:
        profiles = record.profiles
    profiles = presence.live(record.card.name, profiles)
    return replace(listing, record=replace(record, profiles=profiles))


def _replaces(presence: Presence, announce: Announce, record: AgentRecord) -> bool:
    """While old and new workers overlap, the newest card stays; an operator's always does."""
    if record.definition is not None or record.card == announce.card:
        return False
    if announce.online:
        return presence.is_new(announce) or not presence.holds(record.card)
    return presence.is_new(announce) and not presence.holds(record.card)


def expired(presence: Presence, listing: Listing, _: Listings) -> Listing:
    if (record := listing.record) is None:
        return listing
    profiles = presence.live(record.card.name, record.profiles)
    if profiles == record.profiles:
        return listing
    return replace(listing, record=replace(record, profiles=profiles))


def added(call: AddAgent, listing: Listing, all_: Listings) -> Listing:
    check_card(call.card, all_)
    record = listing.record
    written = listing.written if record and record.card == call.card else None
    profiles = record.profiles if record else ()
    return Listing(AgentRecord(call.card, profiles, call.definition), written=written)


def removed(presence: Presence, name: str, listing: Listing, all_: Listings) -> Listing:
    if listing.record is None:
        known = [other for other, listed in all_.items() if listed.record]
        raise NotFound(f"There is no agent {name!r}. {suggest(name, known)}")
    return Listing(barred=presence.workers(name))


def written(card: Card, examples: tuple[str, ...], listing: Listing, _: Listings) -> Listing:
    if listing.record is None or listing.record.card != card or listing.written is not None:
        return listing
    return replace(listing, written=examples)


def check_card(card: Card, all_: Listings) -> None:
    if card.name in RESERVED_NAMES:
        raise Invalid(
            f"The name {card.name!r} is Dure's own. Give the agent another.", code="reserved_name"
        )
    if not _NAME.fullmatch(card.name):
        raise Invalid(
            f"{card.name[:80]!r} cannot be an agent's name. Use 1 to {NAME_CHARS} characters, "
            "with no control characters and no space at either end."
        )
    if cycle := _cycle(card, all_):
        raise Invalid(
            f"The link from {card.name!r} to {cycle[1]!r} would close a cycle: "
            f"{' → '.join(cycle)}. Remove one of these links.",
            code="link_cycle",
        )


def _cycle(card: Card, all_: Listings) -> list[str] | None:
    """The shortest way along links from the card back to itself."""
    reached_from: dict[str, str] = {}
    queue = [card]
    for sender in queue:
        for link in sender.links:
            if link.agent == card.name:
                path = [sender.name, card.name]
                while path[0] != card.name:
                    path.insert(0, reached_from[path[0]])
                return path
            if link.agent not in reached_from and (record := all_.get(link.agent, NOTHING).record):
                reached_from[link.agent] = sender.name
                queue.append(record.card)
    return None
