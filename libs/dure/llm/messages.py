"""What goes to a chat model and what comes back. Messages are Chat Completions dictionaries."""

from typing import Any

import msgspec

from dure.events.base import as_text
from dure.events.errors import Invalid
from dure.events.values import Usage
from dure.sdk.prompt import estimate_tokens

ChatMessage = dict[str, Any]


def system(text: str) -> ChatMessage:
    return {"role": "system", "content": text}


def user(text: str) -> ChatMessage:
    return {"role": "user", "content": text}


def assistant(text: str) -> ChatMessage:
    return {"role": "assistant", "content": text}


def tool_result(call_id: str, text: str) -> ChatMessage:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def tokens_in(value: object) -> int:
    """Of messages or tools, estimated without the model's tokenizer."""
    return estimate_tokens(as_text(value))


class Tool(msgspec.Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of an object."""


class ToolCall(msgspec.Struct, frozen=True):
    id: str
    name: str
    arguments: str
    """JSON, as the model wrote it."""

    def parsed(self) -> dict[str, Any]:
        try:
            return msgspec.json.decode(self.arguments.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            raise Invalid(f"The arguments must be one JSON object: {error}.") from None


def calls_in(message: ChatMessage) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls", ())
    )


class Reply(msgspec.Struct, frozen=True):
    message: ChatMessage
    """To be sent back whole: some endpoints refuse a tool call without their own extra fields."""
    usage: Usage
    truncated: bool = False
    """The text stops at the token limit."""

    @property
    def text(self) -> str:
        return self.message["content"] or ""

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return calls_in(self.message)
