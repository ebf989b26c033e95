"""The client that every service uses for OpenAI-compatible chat models."""

from dure.llm.errors import BadReply, ContextTooLong, ModelBusy, ModelError, ModelMisconfigured
from dure.llm.messages import (
    ChatMessage,
    Reply,
    Tool,
    ToolCall,
    assistant,
    calls_in,
    system,
    tokens_in,
    tool_result,
    user,
)
from dure.llm.model import Model, model_for, open_model

__all__ = [
    "BadReply",
    "ChatMessage",
    "ContextTooLong",
    "Model",
    "ModelBusy",
    "ModelError",
    "ModelMisconfigured",
    "Reply",
    "Tool",
    "ToolCall",
    "assistant",
    "calls_in",
    "model_for",
    "open_model",
    "system",
    "tokens_in",
    "tool_result",
    "user",
]
