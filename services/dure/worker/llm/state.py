"""An LLM agent's checkpoint: all that a new worker needs to go on with its conversation."""

import msgspec

from dure.events.values import FileRef
from dure.events.work import Delegation
from dure.llm import ChatMessage, ToolCall, calls_in, tool_result, user


class State(msgspec.Struct, omit_defaults=True):
    task: str
    """The first message. It is never compacted."""
    summary: str = ""
    """Stands for the messages that compaction removed."""
    messages: list[ChatMessage] = []
    turns: int = 0
    tokens: int = 0

    results: dict[str, str] = {}
    """Of the last message's tool calls, by call id. They join `messages` once all are in."""
    started: set[str] = set()
    """Calls that may not run twice, and that have no result yet."""
    approved: set[str] = set()
    asking: str | None = None
    """The call that the user's next answer is for."""

    delegations: dict[str, Delegation] = {}
    delivered: set[str] = set()
    """Keys of the delegations whose results the model has been given."""
    memory: dict[str, bool] = {}
    """Facts to remember or to forget when this turn of the step ends."""
    files: dict[str, FileRef] = {}

    @property
    def conversation(self) -> list[ChatMessage]:
        so_far = f"\n\n# Your notes on the work so far\n\n{self.summary}" if self.summary else ""
        return [user(self.task + so_far), *self.messages]

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """Those of the turn that is still open."""
        return calls_in(self.messages[-1]) if self.messages else ()

    @property
    def answer(self) -> str | None:
        """The model's last word, if it asked for no tool and has been told nothing since."""
        spoke_last = self.messages and self.messages[-1]["role"] == "assistant"
        return self.messages[-1]["content"] if spoke_last and not self.calls else None

    def close_turn(self) -> None:
        self.messages += [tool_result(call.id, self.results[call.id]) for call in self.calls]
        self.results, self.approved = {}, set()
