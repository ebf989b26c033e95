"""For agent authors and callers."""

from dure.events.errors import DureError
from dure.events.values import Choice, Field, FileRef, Usage
from dure.sdk.agents import Agent, agent
from dure.sdk.client import Client
from dure.sdk.outcomes import Ask, Fail, Handoff, OutcomeUnknown, Output, RetryLater, Wait
from dure.sdk.run import Run
from dure.sdk.task import Task

__all__ = [
    "Agent",
    "Ask",
    "Choice",
    "Client",
    "DureError",
    "Fail",
    "Field",
    "FileRef",
    "Handoff",
    "OutcomeUnknown",
    "Output",
    "RetryLater",
    "Run",
    "Task",
    "Usage",
    "Wait",
    "agent",
]
