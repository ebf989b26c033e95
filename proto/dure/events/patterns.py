"""The named ways for a team to work. The planner turns each into an ordinary plan."""

from typing import Final

from dure.events.errors import Invalid, suggest

PATTERNS: Final = {
    "supervisor": "A model hands work to the agents, several at a time if it likes, and answers.",
    "hierarchical": "Agents work level by level, each level in parallel and seeing those before.",
    "market": "Agents bid by how well their name and tags match the task; the best one takes it.",
    "blackboard": "All agents see the results so far, work in parallel, and add their own.",
    "network": "The best-matched agent does the task, splits it, or forwards it to another.",
}
STAGES_MAX: Final = 20


def pipeline(pattern: str) -> tuple[str, ...]:
    """The stages of `a,b`, in order. One pattern is a pipeline of one stage."""
    stages = tuple(stage.strip().lower() for stage in pattern.split(","))
    if len(stages) > STAGES_MAX:
        raise Invalid(f"A pipeline has at most {STAGES_MAX} patterns.", code="bad_pattern")
    for stage in stages:
        if stage not in PATTERNS:
            raise Invalid(
                f"There is no pattern {stage[:40]!r}. {suggest(stage[:40], PATTERNS)}",
                code="bad_pattern",
            )
    return stages
