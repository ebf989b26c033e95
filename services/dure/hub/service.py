"""Wires the hub."""

from contextlib import AsyncExitStack

from dure.bus import Bus, Lifecycle, open_bus
from dure.bus.lifecycle import background
from dure.events.hub import (
    AddAgent,
    Announce,
    CatalogChanged,
    Found,
    HubCall,
    ListAgents,
    RemoveAgent,
    SearchAgents,
)
from dure.events.learning import Learned, LearningCall
from dure.hub.catalog import Catalog
from dure.hub.chores import Chore, repeat
from dure.hub.indexer import Indexer
from dure.hub.learning.experience import Experience
from dure.hub.learning.learner import Learner
from dure.hub.registry import Registry, operators_only
from dure.settings import ConfigError, Settings
from dure.store.db import Store, open_store
from dure.store.deployment import pair


async def serve(settings: Settings, life: Lifecycle) -> None:
    async with open_store(settings) as store, open_bus(settings) as bus, AsyncExitStack() as stack:
        await pair(store, bus)
        await Hub(settings, store, bus).start(stack)
        life.ready.set()
        await life.stopping.wait()


class Hub:
    def __init__(self, settings: Settings, store: Store, bus: Bus) -> None:
        self._settings = settings
        self._store = store
        self._bus = bus
        self._indexer = Indexer(settings, store)
        self._catalog = Catalog(store, bus, self._indexer.note)
        self._registry = Registry(bus, self._catalog)
        self._experience = Experience(store)
        self._learner = Learner(store, self._experience, self._indexer)

    async def start(self, stack: AsyncExitStack) -> None:
        bus, registry, enter = self._bus, self._registry, stack.enter_async_context
        announcements = bus.subjects.announce("*")
        stack.push_async_callback(self._indexer.aclose)
        # It listens before it reads, so that no change falls between the two.
        await enter(bus.listen(announcements, Announce, registry.overhear))
        await enter(
            bus.listen(bus.subjects.catalog(), CatalogChanged, lambda *_: self._catalog.doubt())
        )
        await registry.load()
        async with self._store.read() as connection:
            await self._experience.follow(connection)
        chores: list[Chore] = [registry, self._indexer, self._learner, *self._writers(stack)]
        await enter(background(self._indexer.load_model(), *map(repeat, chores)))
        await enter(bus.serve(announcements, Announce, registry.announce))
        await enter(bus.serve(bus.subjects.hub("*"), HubCall, self._answer))
        await enter(bus.serve(bus.subjects.learning("*"), LearningCall, self._answer_learning))

    def _writers(self, stack: AsyncExitStack) -> list[Chore]:
        if not self._settings.write_examples:
            return []
        from dure.hub.examples import ExampleWriter  # The model's client is slow to import.
        from dure.llm import model_for

        if (model := model_for(self._settings, "hub")) is None:
            raise ConfigError("write_examples needs a chat model. Set model or hub_model.")
        stack.push_async_callback(model.aclose)
        writer = ExampleWriter(model, self._catalog)
        self._catalog.on_commit = writer.want
        for name, listing in self._catalog.listings.items():
            if listing.written is None:
                writer.want(name)
        return [writer]

    async def _answer(self, principal: str, call: HubCall) -> object:
        await self._catalog.refresh()
        match call:
            case SearchAgents():
                return await self._search(principal, call)
            case ListAgents():
                return self._registry.list(principal, call)
            case AddAgent():
                return await self._registry.add(principal, call)
            case RemoveAgent():
                await self._registry.remove(principal, call)
                return None

    async def _search(self, principal: str, call: SearchAgents) -> Found:
        self._learner.poke()
        await self._indexer.settle()
        advice = await self._experience.adviser(principal, call, self._indexer.model)
        return await self._indexer.index.search(call, principal, advice)

    async def _answer_learning(self, principal: str, call: LearningCall) -> Learned:
        operators_only(principal, "see or reset what was learned")
        self._learner.poke()
        return await self._experience.answer(call)
