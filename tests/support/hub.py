"""A real embeddings endpoint with a toy model, and shorthand for calls to the hub."""

import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from msgspec.structs import replace

from dure.events.cards import Profile
from dure.events.hub import Agents, Announce, Found, ListAgents, SearchAgents
from dure.events.subjects import agent_token
from dure.search.text import terms

DIMENSIONS = 256
SYNONYMS = {"umbrella": "weather", "rain": "weather"}


def bag_of_words(text):
    vector = [0.0] * DIMENSIONS
    for term in terms(text):
        vector[zlib.crc32(SYNONYMS.get(term, term).encode()) % DIMENSIONS] += 1
    return vector


class EmbeddingServer:
    """`texts` is all it was asked to embed. While `down`, and for "poison", it answers 503."""

    def __enter__(self):
        self.texts, self.keys, self.down = [], set(), False
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
                if outer.down or "poison" in str(texts) or self.path != "/v1/embeddings":
                    return self.send_error(503)
                outer.texts += texts
                outer.keys.add(self.headers["Authorization"])
                data = [{"index": at, "embedding": bag_of_words(it)} for at, it in enumerate(texts)]
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"data": data[::-1]}).encode())
                return None

            def log_message(self, *_):
                """Keeps the tests' output clean."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def configure(self, settings):
        url = f"http://127.0.0.1:{self._server.server_port}/v1"
        return replace(settings, embedding_model="toy", embedding_url=url, embedding_key="secret")


async def announce(bus, card, worker="w1", online=True, profile=None):
    message = Announce(card, worker, profile or Profile(card.version), online)
    await bus.call(bus.subjects.announce(agent_token(card.name)), message, None, 60)


async def listed(bus, principal="operator", **filters):
    found = await bus.call(bus.subjects.hub(principal), ListAgents(**filters), Agents, 60)
    return {record.card.name: record for record in found.agents}


async def search(bus, text, principal="operator", **options):
    return await bus.call(bus.subjects.hub(principal), SearchAgents(text, **options), Found, 60)


def names(found):
    return [hit.card.name for hit in found.hits]
