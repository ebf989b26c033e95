"""A plan: the steps of a run, as a caller or the planner writes them."""

from typing import Annotated, Any, Final, Literal

from msgspec import Meta

from dure.events.base import Document
from dure.events.values import Example, Field

Seconds = Annotated[float, Meta(gt=0, le=10**9)]
Count = Annotated[int, Meta(ge=1, le=10**12)]

USER: Final = "user"
"""As a step's agent: the step's input is put to the person, and their answer is its output."""
LEAD: Final = "lead"
"""As a step's agent: a turn of Dure's own model, which the planner service hosts."""
AUTO: Final = "auto"
"""As a step's fallback: the hub's closest twin of its agent."""


class Check(Document, frozen=True):
    """What a result must satisfy before dependants may use it. Every part given must hold."""

    schema: dict[str, Any] | None = None
    pattern: str | None = None
    file: str | None = None
    """A name or glob that one of the step's output files must match."""
    verifier: str | None = None
    """Another agent, which answers `{"passed": true, "evidence": "…"}`."""
    retries: Annotated[int, Meta(ge=0, le=20)] = 2


class PlanStep(Document, frozen=True):
    id: str
    agent: str
    title: str = ""
    input: str | dict[str, Any] | list[Any] = "{{request}}"
    """With `for_each`, the default is `{{item}}`."""
    after: tuple[str, ...] | None = None
    """Omitted: the step before this one. References in templates are added to it."""
    when: str | None = None
    for_each: str | list[Any] | None = None
    max_parallel: Count | None = None
    """Of the items of `for_each`."""
    files: tuple[str, ...] | None = None
    """Names or globs. Omitted: attachments and dependencies' files that the agent `accepts`."""
    context: Literal["full", "summary", "none"] = "full"
    fields: tuple[Field, ...] = ()
    """The form of a step assigned to `user`."""
    approval: bool = False

    deliverable: str = ""
    check: Check | None = None
    requires: tuple[str, ...] = ()
    scope: str | tuple[str, ...] = ()
    revision: str | None = None
    action: str | None = None

    attempts: Annotated[int, Meta(ge=1, le=100)] | None = None
    timeout_s: Seconds | None = None
    fallback: str | None = None
    on_failure: Literal["replan", "abort", "continue"] = "replan"

    members: tuple[str, ...] = ()
    """Agents this step may delegate to, whatever its agent's own relations are."""
    network: bool = False
    """The step may split its work or forward it to any agent not yet visited."""
    promote: bool = False
    """Keep the result in the user's long-term memory."""
    examples: tuple[Example, ...] = ()


class Plan(Document, frozen=True):
    steps: tuple[PlanStep, ...]
    answer: str | None = None
    max_parallel: Count | None = None
