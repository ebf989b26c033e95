"""The hub on a real bus and store."""

import asyncio

import pytest
from msgspec.structs import replace

from dure.events.cards import AgentRecord, Card, Link, Profile
from dure.events.errors import Forbidden, Invalid, NotFound
from dure.events.hub import AddAgent, Announce, CatalogChanged, RemoveAgent
from dure.hub import presence, registry
from dure.store.agents import load_agents
from dure.store.db import open_store
from tests.support.hub import EmbeddingServer, announce, listed, names, search
from tests.support.model import ScriptedModel
from tests.support.stack import Stack
from tests.support.waiting import until

WEATHER = Card("forecaster", "Gives the weather forecast for a city.")
MAIL = Card("postman", "Sends an email to a person.")
PAYROLL = Card("payroll", "Looks up salaries.", callers=("hr",))


async def call(bus, message, kind=None, principal="operator"):
    return await bus.call(bus.subjects.hub(principal), message, kind)


async def test_a_card_is_stored_and_searchable_once_its_announcement_is_answered(database):
    async with Stack(database, "hub") as stack, open_store(database) as store:
        await announce(stack.bus, WEATHER)
        assert await load_agents(store) == {"forecaster": AgentRecord(WEATHER, (Profile(),))}
        assert await load_agents(store, ["nobody"]) == await load_agents(store, []) == {}
        found = await search(stack.bus, "weather in Seoul")
        assert names(found) == ["forecaster"]
        assert "keywords alone" in found.note


async def test_only_changes_are_published(settings):
    heard = []
    async with Stack(settings, "hub") as stack:
        bus = stack.bus
        async with bus.listen(
            bus.subjects.catalog(), CatalogChanged, lambda _, it: heard.append(it)
        ):
            await announce(bus, WEATHER)
            await announce(bus, WEATHER)
            await announce(bus, WEATHER, "w2")
            await announce(bus, WEATHER, online=False)
            assert (await listed(bus))["forecaster"].online
            await announce(bus, WEATHER, "w2", online=False)
            assert not (await search(bus, "weather")).hits[0].online
            await announce(bus, MAIL, online=False)
            await until(lambda: heard[-1].names == ("postman",))
    assert [it.names for it in heard] == [("forecaster",), ("forecaster",), ("postman",)]


async def test_a_restart_leaves_agents_online_until_they_have_been_silent(settings, monkeypatch):
    async with Stack(settings, "hub") as stack:
        await announce(stack.bus, WEATHER)
        await stack.stop("hub")
        await stack.start("hub")
        await announce(stack.bus, MAIL)
        assert (await listed(stack.bus))["forecaster"].online
        await stack.stop("hub")
        monkeypatch.setattr(presence, "OFFLINE_AFTER_S", 0.2)
        monkeypatch.setattr(registry, "TICK_S", 0.05)
        await stack.start("hub")

        async def all_offline():
            return not any(record.online for record in (await listed(stack.bus)).values())

        await until(all_offline)
        assert list(await listed(stack.bus)) == ["forecaster", "postman"]


async def test_replicas_agree_and_cannot_each_add_half_a_cycle(database):
    async with Stack(database, "hub") as one, Stack(database, "hub") as two:
        cards = [Card(f"agent{number}", f"Handles topic {number}.") for number in range(20)]
        for card in cards:
            await announce(one.bus, card)
            assert names(await search(two.bus, card.description))[0] == card.name
        for number in range(8):
            pair = f"ping{number}", f"pong{number}"
            halves = [Card(name, links=(Link(other),)) for name, other in (pair, pair[::-1])]
            outcomes = await asyncio.gather(
                *(announce(one.bus, half) for half in halves), return_exceptions=True
            )
            assert [error.code for error in outcomes if error] == ["link_cycle"]
        await one.stop("hub")
        assert len(await listed(two.bus)) == 28


async def test_bad_announcements_are_refused(settings):
    async with Stack(settings, "hub") as stack:
        bus = stack.bus
        with pytest.raises(Forbidden, match="its own subject"):
            await bus.call(
                bus.subjects.announce("postman"), Announce(WEATHER, "w", Profile()), None
            )
        for name in ("user", "dure-planner", "", " padded", "line\nbreak", "x" * 201):
            with pytest.raises(Invalid, match="name"):
                await announce(bus, Card(name))
        await announce(bus, Card("a", links=(Link("b"),)))
        await announce(bus, Card("b", links=(Link("날씨 봇"),)))
        with pytest.raises(Invalid, match="날씨 봇 → a → b → 날씨 봇"):
            await announce(bus, Card("날씨 봇", links=(Link("a"),)))
        assert list(await listed(bus)) == ["a", "b"]


async def test_callers_see_only_what_they_may_use(settings):
    async with Stack(settings, "hub") as stack:
        bus = stack.bus
        await announce(bus, PAYROLL)
        await announce(bus, replace(WEATHER, team="desk", produces=("forecast",)))
        await call(bus, AddAgent(MAIL, {"command": "mail"}), AgentRecord)
        assert names(await search(bus, "salaries", "hr")) == ["payroll"]
        assert names(await search(bus, "salaries", "sales", among=("payroll",))) == []
        with pytest.raises(NotFound):
            await search(bus, "", "sales", twins_of="payroll")
        seen = await listed(bus, "sales")
        assert list(seen) == ["forecaster", "postman"]
        assert seen["postman"].definition is None
        assert list(await listed(bus, defined_only=True)) == ["postman"]
        assert list(await listed(bus, team="desk")) == ["forecaster"]
        assert list(await listed(bus, produces=("forecast", "x"))) == ["forecaster"]
        for message in (AddAgent(WEATHER), RemoveAgent("postman")):
            with pytest.raises(Forbidden):
                await call(bus, message, principal="hr")


async def test_a_removed_agent_stays_out_until_a_new_worker_brings_it(settings):
    async with Stack(settings, "hub") as stack:
        bus = stack.bus
        await call(bus, AddAgent(MAIL, {"command": "mail"}), AgentRecord)
        await announce(bus, MAIL)
        assert (await listed(bus))["postman"] == AgentRecord(
            MAIL, (Profile(),), {"command": "mail"}
        )
        with pytest.raises(NotFound, match="Did you mean 'postman'"):
            await call(bus, RemoveAgent("postmen"))
        await call(bus, RemoveAgent("postman"))
        await announce(bus, MAIL)
        await announce(bus, MAIL, online=False)
        assert not await listed(bus)
        assert names(await search(bus, "email")) == []
        await announce(bus, MAIL, "w2")
        assert names(await search(bus, "email")) == ["postman"]


async def test_each_card_is_embedded_once_across_restarts(database):
    with EmbeddingServer() as server:
        async with Stack(server.configure(database), "hub") as stack:
            for card in (WEATHER, MAIL):
                await announce(stack.bus, card)
            found = await search(stack.bus, "umbrella")
            assert (names(found)[0], found.note) == ("forecaster", None)
            await stack.stop("hub")
            server.texts.clear()
            await stack.start("hub")
            await announce(stack.bus, WEATHER)
            assert await search(stack.bus, "umbrella") == found
            await announce(stack.bus, PAYROLL)
            await search(stack.bus, "pay")
    assert server.texts == ["umbrella", "payroll: Looks up salaries.", "pay"]
    assert server.keys == {"Bearer secret"}


async def test_search_outlives_an_embeddings_endpoint_that_is_down(settings):
    with EmbeddingServer() as server:
        server.down = True
        async with Stack(server.configure(settings), "hub") as stack:
            await announce(stack.bus, WEATHER)
            found = await search(stack.bus, "weather")
            assert names(found) == ["forecaster"]
            assert "HTTP 503" in found.note
            server.down = False

            async def by_meaning():
                return (await search(stack.bus, "umbrella")).note is None

            await until(by_meaning)


async def test_a_card_that_the_endpoint_refuses_does_not_hold_up_the_others(settings):
    with EmbeddingServer() as server:
        async with Stack(settings, "hub") as stack:
            for card in (WEATHER, Card("toxicologist", "Identifies a poison.")):
                await announce(stack.bus, card)
        async with Stack(server.configure(settings), "hub") as stack:

            async def by_meaning():
                return (await search(stack.bus, "umbrella")).hits

            await until(lambda: any("forecaster" in text for text in server.texts))
            assert (await until(by_meaning))[0].card == WEATHER
            assert "not embedded yet" in (await search(stack.bus, "umbrella")).note


async def test_the_model_writes_examples_for_a_card_once(settings):
    with ScriptedModel({"requests": ["Should I take a parasol today?"]}) as model:
        async with Stack(replace(model.configure(settings), write_examples=True), "hub") as stack:
            await announce(stack.bus, WEATHER)

            async def found():
                return (await search(stack.bus, "parasol")).hits

            assert (await until(found))[0].card == WEATHER
            await stack.stop("hub")
            await stack.start("hub")
            await announce(stack.bus, WEATHER, online=False)
            assert await found()
    assert len(model.requests) == 1
    assert WEATHER.description in model.requests[0].text
