"""Inputs and outputs of Dure's own agents: classifier, planner, checker and finalizer.

Each travels as the `input` of an ordinary step request, and returns as its output.
"""

from typing import Any, Literal

from dure.events.base import Message
from dure.events.plans import Check, Plan
from dure.events.values import FileRef, Question, Turn
from dure.events.work import StepResult

Intent = Literal["new_request", "parameter_response", "continuation_request", "general_answer"]


class OpenQuestion(Message, frozen=True):
    run: str
    question: Question


class EarlierRun(Message, frozen=True):
    """The conversation's last run that had a plan. Results carry summaries only."""

    id: str
    request: str
    status: str
    plan: Plan
    results: tuple[StepResult, ...]
    files: tuple[FileRef, ...] = ()
    unknown: bool = False
    """The outcome of one of its steps is."""


class ClassifyTask(Message, frozen=True):
    text: str
    history: tuple[Turn, ...] = ()
    questions: tuple[OpenQuestion, ...] = ()
    """Newest last."""
    earlier_agents: tuple[str, ...] = ()
    has_files: bool = False


class Classification(Message, frozen=True):
    intent: Intent
    reply: str | None = None
    """For `general_answer`: the whole answer. Omitted: the finalizer writes one."""
    question_id: str | None = None
    """For `parameter_response`. Omitted: the newest question."""
    values: dict[str, Any] | None = None
    """For `parameter_response`. Omitted: the executor reads the text."""
    by_model: bool = False


class PlanTask(Message, frozen=True):
    """`plan`: a first plan. `replan`: `plan` failed as `progress` shows. `fallback`: name a
    stand-in for the agent of the one step in `progress`."""

    text: str
    mode: Literal["plan", "replan", "fallback"] = "plan"
    history: tuple[Turn, ...] = ()
    files: tuple[FileRef, ...] = ()
    agents: tuple[str, ...] | None = None
    pattern: str | None = None
    promote: bool = False
    earlier: EarlierRun | None = None
    """Set for a continuation."""
    plan: Plan | None = None
    progress: tuple[StepResult, ...] = ()
    rejected: str | None = None
    """Why the executor refused the planner's previous proposal."""


class Proposal(Message, frozen=True):
    """A plan, a stand-in, or the reason there is none.

    After a failure the plan is given whole. A step that has started and not failed keeps its id
    and is not run again; a failed or pending step is replaced by the one with its id, or dropped.
    """

    plan: Plan | None = None
    reuse: tuple[str, ...] = ()
    """Steps of the earlier run whose results still hold; `plan` has them under the same ids."""
    request: str | None = None
    """For a continuation: the request as revised, which then stands for `{{request}}`."""
    fallback: str | None = None
    reason: str | None = None
    left_out: str | None = None
    """Says which parts of the request `plan` does not cover. The answer ends with it."""


class CheckTask(Message, frozen=True):
    """The input of the checker, and of a verifier agent."""

    step: str
    check: Check
    output: Any
    files: tuple[FileRef, ...] = ()
    deliverable: str = ""


class Finding(Message, frozen=True):
    """The output of the checker, and of a verifier agent."""

    passed: bool
    evidence: str = ""


class FinalizeTask(Message, frozen=True):
    """The results to merge come as the request's `results`. The output is the answer."""

    text: str
    history: tuple[Turn, ...] = ()
    failures: tuple[StepResult, ...] = ()
    stopped: str | None = None
    """Why the run ended early."""
    no_agent: str | None = None
    """The planner's reason, when no agent could help."""
