"""Which card and profiles stand while workers come and go."""

from dure.events.cards import Card, Profile
from dure.events.hub import ANNOUNCE_EVERY_S, OFFLINE_AFTER_S, Announce
from dure.hub import rules
from dure.hub.presence import Presence
from dure.store.agents import Listing

OLD = Announce(Card("a", version="1"), "old", Profile("1"))
NEW = Announce(Card("a", version="2"), "new", Profile("2"))


def hear(presence, listing, *announcements):
    for announce in announcements:
        presence.hear(announce)
        listing = rules.announced(presence, announce, listing, {})
    return listing


def test_a_rolling_upgrade_does_not_flap_and_a_rollback_takes_effect():
    presence = Presence()
    both = hear(presence, Listing(), OLD, NEW)
    assert (both.record.card, both.record.profiles) == (NEW.card, (OLD.profile, NEW.profile))
    presence.advance(ANNOUNCE_EVERY_S)
    assert hear(presence, both, NEW, OLD) == both
    presence.advance(OFFLINE_AFTER_S)
    after = hear(presence, both, OLD).record
    assert (after.card, after.profiles) == (OLD.card, (OLD.profile,))


def test_a_new_hub_waits_for_the_other_workers_of_a_profile_before_believing_a_farewell():
    listing = hear(Presence(), Listing(), OLD)
    presence = Presence()
    presence.presume(listing.record)
    assert hear(presence, listing, Announce(OLD.card, "old", OLD.profile, False)) == listing
    presence.advance(ANNOUNCE_EVERY_S + 1)
    assert not rules.expired(presence, listing, {}).record.online
