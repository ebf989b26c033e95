"""Picks the way to plan that a task calls for."""

from dure.events.stages import Proposal
from dure.planner.brief import Brief, Outcome
from dure.planner.continuation import plan_continuation
from dure.planner.patterns import plan_pattern
from dure.planner.recovery import name_stand_in, replan
from dure.planner.request import plan_request


async def propose(brief: Brief) -> Outcome:
    task = brief.task
    if task.mode == "fallback":
        return await name_stand_in(brief)
    if task.mode == "replan" and task.plan:
        return await replan(brief, task.plan)
    if task.pattern:
        return Proposal(await plan_pattern(brief, task.pattern))
    if task.earlier:
        return await plan_continuation(brief, task.earlier)
    return await plan_request(brief)
