"""The one model client: chat with tools, and replies that decode into a struct."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Final, Self, TypeVar

from dure.events.base import as_text
from dure.events.errors import Invalid
from dure.events.values import Usage
from dure.llm.errors import BadReply, ModelBusy, ModelError, ModelMisconfigured
from dure.llm.messages import ChatMessage, Reply, Tool, assistant, system, tokens_in, user
from dure.llm.schema import ReplyFormat
from dure.llm.wire import Draft
from dure.settings import Settings
from dure.telemetry import names, spans

T = TypeVar("T")
OnText = Callable[[str], object]

_WAITS_S: Final = (0.25, 1.0)
_WAIT_MAX_S: Final = 5.0
"""A longer wait is the executor's to time, as it then holds no worker."""

log = logging.getLogger(__name__)


def model_for(settings: Settings, service: str, override: str | None = None) -> "Model | None":
    """The override, else the service's own model, else the common one, else None."""
    name = override or getattr(settings, f"{service}_model", None) or settings.model
    return Model(name, settings) if name else None


def open_model(settings: Settings, service: str) -> AbstractAsyncContextManager["Model | None"]:
    """`model_for`, closed at the end of the block."""
    return model_for(settings, service) or nullcontext()


class Model:
    def __init__(self, name: str, settings: Settings) -> None:
        from dure.llm.endpoint import Endpoint

        self.name = name
        self._settings = settings
        self._endpoint = Endpoint(settings)
        self._reported = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def chat(
        self,
        messages: Sequence[ChatMessage],
        *,
        tools: Sequence[Tool] = (),
        on_text: OnText | None = None,
        max_tokens: int | None = None,
    ) -> Reply:
        """One turn, streamed if `on_text` is given. A cut-off tool call is never returned."""
        body: dict[str, Any] = {"messages": messages}
        if tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        if on_text:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return await self._complete(body, max_tokens, on_text)

    async def structured(
        self,
        messages: Sequence[ChatMessage],
        kind: type[T],
        *,
        choices: Mapping[str, Collection[str]] | None = None,
        check: Callable[[T], object] | None = None,
        repairs: int = 1,
        max_tokens: int | None = None,
    ) -> tuple[T, Usage]:
        """A reply of this struct type, with each field in `choices` confined to those texts.

        A reply that does not fit, or for which `check` raises `Invalid`, goes back to the model
        with the reason, at most `repairs` times.
        """
        shape = ReplyFormat(kind, choices or {})
        body = _structured_body(messages, shape)
        usage = Usage()
        try:
            for _ in range(repairs + 1):
                reply = await self._complete(body, max_tokens, None)
                usage += reply.usage
                if reply.truncated:
                    raise self._cut_off()
                try:
                    value = shape.read(reply.text)
                    if check:
                        check(value)
                    return value, usage
                except Invalid as error:
                    problem = str(error)
                correction = user(f"{problem} Reply again, with the corrected JSON object only.")
                body["messages"] = [*body["messages"], assistant(reply.text), correction]
            raise BadReply(f"The model {self.name!r} gave no usable reply. {problem}")
        except ModelError as error:
            error.usage += usage
            raise

    async def _complete(
        self, body: dict[str, Any], max_tokens: int | None, on_text: OnText | None
    ) -> Reply:
        limit = max_tokens or self._settings.model_max_tokens
        body = {"model": self.name, self._settings.model_max_tokens_field: limit} | body
        about = {names.PROVIDER: "openai", names.REQUEST_MODEL: self.name}
        with spans.span(f"chat {self.name}", about) as span:
            span.content(names.INPUT_MESSAGES, body["messages"])
            draft = await self._send(body, on_text)
            message = draft.message()
            reply = Reply(message, _usage(draft, body, message), draft.finish_reason == "length")
            span.content(names.OUTPUT_MESSAGES, [message])
            span.set(
                {
                    names.RESPONSE_MODEL: draft.model or None,
                    names.FINISH_REASONS: [draft.finish_reason or ""],
                    names.INPUT_TOKENS: reply.usage.input_tokens,
                    names.OUTPUT_TOKENS: reply.usage.output_tokens,
                }
            )
            if error := self._fault(draft, reply):
                error.usage = reply.usage
                raise error
        return reply

    async def _send(self, body: dict[str, Any], on_text: OnText | None) -> Draft:
        waits_s = list(_WAITS_S)
        while True:
            draft = Draft(on_text)
            try:
                await self._endpoint.send(body, draft)
            except ModelBusy as error:
                if draft.shown or not waits_s or (error.delay_s or 0) > _WAIT_MAX_S:
                    raise
                await asyncio.sleep(max(waits_s.pop(0), error.delay_s or 0))
            except ModelMisconfigured as error:
                if not self._reported:
                    log.error("%s", error)
                self._reported = True
                raise
            else:
                self._reported = False
                return draft

    def _fault(self, draft: Draft, reply: Reply) -> BadReply | None:
        if draft.refusal or draft.finish_reason == "content_filter":
            reason = draft.refusal or "its content filter stopped the reply."
            return BadReply(f"The model {self.name!r} refused: {reason}")
        if reply.truncated and (reply.calls or not reply.text.strip()):
            return self._cut_off()
        if not (reply.calls or reply.text.strip()):
            return BadReply(f"The model {self.name!r} gave an empty reply.")
        return None

    def _cut_off(self) -> BadReply:
        return BadReply(
            f"The reply of the model {self.name!r} was cut off at its token limit. "
            "Raise DURE_MODEL_MAX_TOKENS."
        )


def _structured_body(messages: Sequence[ChatMessage], shape: ReplyFormat[Any]) -> dict[str, Any]:
    """The schema is in the prompt too, as some endpoints ignore `response_format`."""
    rule = f"Reply with one JSON object and nothing else. Its schema: {as_text(shape.schema)}"
    if messages and messages[0]["role"] == "system":
        rule, messages = f"{messages[0]['content']}\n\n{rule}", messages[1:]
    schema = {"name": shape.name, "strict": shape.strict, "schema": shape.schema}
    return {
        "messages": [system(rule), *messages],
        "response_format": {"type": "json_schema", "json_schema": schema},
    }


def _usage(draft: Draft, body: dict[str, Any], message: ChatMessage) -> Usage:
    """Estimated where the endpoint gives no counts, so that token limits still hold."""
    if draft.tokens and draft.tokens.prompt_tokens:
        return Usage(draft.tokens.prompt_tokens, draft.tokens.completion_tokens or 0, 1)
    return Usage(tokens_in(body), tokens_in(message), 1)
