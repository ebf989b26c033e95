"""Words that the terminal and the console share."""

from typing import Final

STAGE_LABELS: Final = {
    "classify": "Reading the request",
    "plan": "Planning",
    "standin": "Finding a stand-in",
    "approve": "Approving the plan",
    "answer": "Writing the answer",
}
"""By the role of the step."""


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    if seconds < 7_200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3_600:.1f} h" if seconds < 172_800 else f"{seconds / 86_400:.1f} d"
