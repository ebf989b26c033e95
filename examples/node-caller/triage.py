"""The agent that the Node service's requests reach."""

import re

from dure.sdk import Task, agent

DESKS = {
    "billing": {"charged", "invoice", "refund", "payment"},
    "shipping": {"parcel", "delivery", "late", "lost"},
}


@agent(repeatable=True, examples=["Triage this ticket: where is my parcel?"])
def triage(task: Task) -> str:
    """Triages a support ticket: says which desk should handle it."""
    words = set(re.findall(r"\w+", task.input.lower()))
    desk = max(DESKS, key=lambda name: len(DESKS[name] & words))
    return f"For the {desk if DESKS[desk] & words else 'front'} desk"
