"""Runs a pattern that an agent called for, by delegating the steps of its plan in turn."""

import msgspec

from dure.events.base import Message, as_text
from dure.events.plans import LEAD, Plan
from dure.events.templates import expand_text
from dure.events.views import SUCCEEDED
from dure.planner.brief import Brief
from dure.planner.patterns import plan_pattern
from dure.planner.progress import result_text
from dure.sdk import Fail, Task, Wait


class PatternCall(Message, frozen=True, forbid_unknown_fields=True):
    """The input of the `lead` step that a delegation to `orchestrate:PATTERN` becomes."""

    pattern: str
    task: str | dict[str, object] | list[object]


def pattern_call(task: Task) -> PatternCall | None:
    if isinstance(task.data, dict) and task.data.keys() == {"pattern", "task"}:
        return msgspec.convert(task.data, PatternCall)
    return None


async def conduct(task: Task, call: PatternCall, brief: Brief) -> str | Wait:
    """The checkpoint is the plan, so that it holds while agents come and go."""
    if task.checkpoint:
        plan = msgspec.convert(task.checkpoint, Plan)
    else:
        plan = await plan_pattern(brief, call.pattern)
    for result in task.delegates.values():
        if result.status not in SUCCEEDED:
            raise Fail(
                f"The agent {result.agent!r} did not finish: {result.error or result.status}"
            )
    ready = [
        step
        for step in plan.steps
        if step.id not in task.delegates and all(key in task.delegates for key in step.after or ())
    ]
    for step in ready:
        agent = "orchestrate:supervisor" if step.agent == LEAD else step.agent
        task.delegate(call.task, agent, key=step.id, title=step.title, after=step.after or ())
    if ready:
        return Wait(all=True, checkpoint=plan)
    return expand_text(as_text(plan.answer), lambda path: result_text(task.delegates[path[0]]))
