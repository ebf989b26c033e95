"""An index over given cards, for commands and tests that run without a hub."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from dure.events.cards import Card
from dure.events.errors import Unavailable
from dure.search.cache import CachedEmbedder
from dure.search.embedder import load_embedder
from dure.search.entries import embed_entries
from dure.search.index import Index
from dure.settings import Settings


@asynccontextmanager
async def open_index(settings: Settings, cards: Iterable[Card]) -> AsyncIterator[Index]:
    index = Index()
    entries = [index.put(card) for card in cards]
    async with AsyncExitStack() as stack:
        try:
            cache = settings.data_dir / "cache" / "embeddings.db"
            index.embedder = CachedEmbedder(await load_embedder(settings), cache)
            stack.push_async_callback(index.embedder.aclose)
            vectors = await embed_entries(index.embedder, entries)
            for entry, some in zip(entries, vectors, strict=True):
                index.set_vectors(entry, some)
        except Unavailable as error:
            index.embedder, index.reason = None, str(error)
        yield index
