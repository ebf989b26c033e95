"""Calls about what the hub has learned. Operators only; each is answered with `Learned`."""

from dure.events.base import Message


class ShowLearning(Message, frozen=True, tag="learning.show"):
    agent: str | None = None


class ResetLearning(Message, frozen=True, tag="learning.reset"):
    """Forgets one agent's record, or everything."""

    agent: str | None = None


class RebuildLearning(Message, frozen=True, tag="learning.rebuild"):
    """Forgets everything, and learns again, in the background, from the runs that are kept."""


LearningCall = ShowLearning | ResetLearning | RebuildLearning


class AgentStanding(Message, frozen=True, omit_defaults=False):
    agent: str
    weight: float
    successes: int
    failures: int
    memories: int
    has_capability: bool


class EdgeStanding(Message, frozen=True, omit_defaults=False):
    sender: str
    agent: str
    weight: float
    successes: int
    failures: int
    pruned: bool


class Learned(Message, frozen=True, omit_defaults=False):
    agents: tuple[AgentStanding, ...]
    edges: tuple[EdgeStanding, ...]
