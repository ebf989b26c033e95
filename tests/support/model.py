"""A scripted OpenAI-compatible server on real HTTP. It streams when asked and records each call.

A reply is a text, a dict or struct (sent as JSON text), a `Say`, an `Error`, or a function from
the `Request` to one of those.
"""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import zip_longest

import msgspec

from dure.events.base import as_text

KEY = "scripted-key"


@dataclass
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)
    extra: dict = field(default_factory=dict)


@dataclass
class Say:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None
    refusal: str | None = None
    delay_s: float = 0.0
    hold: threading.Event | None = None
    """The reply ends only once this is set. A stream sends its text first."""
    tokens: tuple[int, int] | None = (10, 5)
    broken: bool = False
    """A stream stops before its last chunk."""


@dataclass
class Error:
    status: int
    message: str = "scripted error"
    retry_after: float | str | None = None
    code: str | None = None


@dataclass
class Request:
    body: dict
    headers: dict

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def text(self):
        return "\n".join(message.get("content") or "" for message in self.messages)

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @property
    def tool_results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def schema(self):
        """The name of the struct that a structured call asks for."""
        return self.body.get("response_format", {}).get("json_schema", {}).get("name")


class ScriptedModel:
    """Gives its replies in order, and then whatever `respond(request)` returns."""

    def __init__(self, *replies, respond=None):
        self.requests: list[Request] = []
        self.respond = respond
        self.closed = threading.Event()
        self._replies = deque(replies)
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.script = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    def script(self, *replies):
        self._replies.extend(replies)

    def configure(self, settings):
        return msgspec.structs.replace(
            settings, model="scripted", model_url=self.url, model_key=KEY
        )

    @property
    def env(self):
        return {"DURE_MODEL": "scripted", "DURE_MODEL_URL": self.url, "DURE_MODEL_KEY": KEY}

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            reply = self._replies.popleft() if self._replies else self.respond
        if request.headers.get("authorization") != f"Bearer {KEY}":
            return number, Error(401, f"Incorrect API key: {request.headers.get('authorization')}")
        reply = reply(request) if callable(reply) else reply
        if reply is None:
            return number, Error(400, f"The script has no reply for call {number}.")
        return number, reply if isinstance(reply, Say | Error) else Say(as_text(reply))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        if self.path != "/v1/models":
            return self._refuse(Error(404, "Not found"))
        return self._send(200, {"object": "list", "data": [{"id": "scripted", "object": "model"}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path != "/v1/chat/completions":
            return self._refuse(Error(404, "Not found"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        number, reply = self.server.script.answer(Request(body, headers))
        if isinstance(reply, Error):
            return self._refuse(reply)
        self.server.script.closed.wait(reply.delay_s)
        calls = [_wire_call(call, f"call_{number}_{i}") for i, call in enumerate(reply.calls)]
        finish = reply.finish or ("tool_calls" if calls else "stop")
        if body.get("stream"):
            return self._stream(reply, calls, finish)
        self._wait(reply)
        message = {"role": "assistant", "content": reply.text or None, "refusal": reply.refusal}
        message |= {"tool_calls": calls} if calls else {}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return self._send(200, {"model": body["model"], "choices": [choice]} | _usage(reply))

    def _wait(self, reply):
        while reply.hold and not reply.hold.wait(0.05) and not self.server.script.closed.is_set():
            pass

    def _refuse(self, error):
        headers = {} if error.retry_after is None else {"retry-after": str(error.retry_after)}
        self._send(error.status, {"error": {"message": error.message, "code": error.code}}, headers)

    def _send(self, status, value, headers=None):
        data = json.dumps(value).encode()
        self._start(status, "application/json", {"content-length": len(data)} | (headers or {}))
        self.wfile.write(data)

    def _start(self, status, media_type, headers):
        self.send_response(status)
        for name, value in ({"content-type": media_type} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, reply, calls, finish):
        self._start(200, "text/event-stream", {"connection": "close"})
        for delta in _deltas(reply, calls):
            self._event({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
        self._wait(reply)
        if not reply.broken:
            self._event({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
            self._event({"choices": []} | _usage(reply))
            self.wfile.write(b"data: [DONE]\n\n")

    def _event(self, chunk):
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


def _wire_call(call, call_id):
    function = {"name": call.name, "arguments": as_text(call.arguments)}
    return {"id": call_id, "type": "function", "function": function} | call.extra


def _usage(reply):
    if reply.tokens is None:
        return {}
    return {"usage": {"prompt_tokens": reply.tokens[0], "completion_tokens": reply.tokens[1]}}


def _pieces(text):
    size = max(5, len(text) // 20)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _deltas(reply, calls):
    """The arguments of parallel calls arrive interleaved, as they may from a real server."""
    yield {"role": "assistant", "content": "", "refusal": reply.refusal}
    yield from ({"content": piece} for piece in _pieces(reply.text))
    for index, call in enumerate(calls):
        opening = {"index": index, "function": {"name": call["function"]["name"], "arguments": ""}}
        yield {"tool_calls": [call | opening]}
    for pieces in zip_longest(*(_pieces(call["function"]["arguments"]) for call in calls)):
        for index, piece in enumerate(pieces):
            if piece:
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
