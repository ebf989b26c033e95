"""Puts a reply together from a whole response or from the chunks of a stream."""

import re
from collections.abc import Callable
from secrets import token_hex
from typing import Any, Final

import msgspec

from dure.events.base import as_text
from dure.llm.messages import ChatMessage

_OPEN: Final = "<think>"
_CLOSE: Final = "</think>"
_UNOPENED: Final = re.compile(r"</think>[ \t]*(?:\n|(?=\{|```))")


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallPart(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Part(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_CallPart] | None = None


class _Choice(msgspec.Struct):
    delta: _Part | None = None
    message: _Part | None = None
    finish_reason: str | None = None


class Tokens(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: Tokens | None = None
    model: str | None = None


def without_thinking(text: str) -> str:
    """Drops leading reasoning. Some chat templates write the opening tag into the prompt."""
    if text.lstrip().startswith(_OPEN):
        return text.partition(_CLOSE)[2].lstrip()
    if (closing := _UNOPENED.search(text)) and _OPEN not in text[: closing.start()]:
        return text[closing.end() :].lstrip()
    return text


class Draft:
    """A reply as far as it has come. `on_text` gets its text, but no `<think>` block."""

    def __init__(self, on_text: Callable[[str], object] | None) -> None:
        self._on_text = on_text
        self._pieces: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[dict[str, Any]] = []
        self._call_at: dict[int | None, dict[str, Any]] = {}
        self._held = ""
        self.shown = False
        self.answered = False
        self.refusal = ""
        self.finish_reason: str | None = None
        self.tokens: Tokens | None = None
        self.model = ""

    def add(self, data: object) -> None:
        chunk = msgspec.convert(data, _Chunk)
        self.tokens = chunk.usage or self.tokens
        self.model = chunk.model or self.model
        for choice in (chunk.choices or [])[:1]:
            self.answered = True
            part = choice.delta or choice.message or _Part()
            whole = "stop" if choice.delta is None and choice.message else None
            self.finish_reason = choice.finish_reason or self.finish_reason or whole
            self.refusal += part.refusal or ""
            self._reasoning.append(part.reasoning_content or "")
            if part.content:
                self._add_text(part.content)
            for call in part.tool_calls or ():
                self._add_call(call, whole=whole is not None)

    def _add_text(self, piece: str) -> None:
        self._pieces.append(piece)
        if self._on_text is None:
            return
        if not self.shown:
            self._held = (self._held + piece).lstrip()
            piece = "" if _OPEN.startswith(self._held) else without_thinking(self._held)
        if piece:
            self.shown = True
            self._on_text(piece)

    def _add_call(self, part: _CallPart, *, whole: bool) -> None:
        """Parallel calls differ in their index; on endpoints that give none, in their id."""
        call = self._call_at.get(part.index)
        if whole or call is None or (part.id and call["id"] and part.id != call["id"]):
            call = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
            self._call_at[part.index] = call
            self._calls.append(call)
        call["id"] = part.id or call["id"]
        if part.function:
            call["function"]["name"] = part.function.name or call["function"]["name"]
            call["function"]["arguments"] += as_text(part.function.arguments)
        if part.extra_content is not None:
            call["extra_content"] = part.extra_content

    def message(self) -> ChatMessage:
        text = without_thinking("".join(self._pieces))
        if not self._calls:
            return {"role": "assistant", "content": text}
        seen: set[str] = set()
        for call in self._calls:
            if not call["id"] or call["id"] in seen:
                call["id"] = f"call_{token_hex(8)}"
            seen.add(call["id"])
            call["function"]["arguments"] = call["function"]["arguments"] or "{}"
        message = {"role": "assistant", "content": text or None, "tool_calls": self._calls}
        reasoning = "".join(self._reasoning)
        return message | {"reasoning_content": reasoning} if reasoning else message
