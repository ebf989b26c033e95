"""The fixed limits. Those an operator can change are in `dure.settings`."""

from typing import Any, Final

from dure.events.errors import Invalid

SUBMISSION_BYTES: Final = 900_000
"""One submission as JSON. It must fit in one bus message."""
PLAN_STEPS: Final = 10_000
FOR_EACH_ITEMS: Final = 10_000
NESTING_LEVELS: Final = 32
"""Of a step's input, and of any file people write."""
OUTPUT_LEVELS: Final = 128
EXPANDED_CHARS: Final = 32_000_000
"""One input or answer after its references are filled in."""
INLINE_BYTES: Final = 128_000
"""An output or checkpoint above this is stored as a file and travels by reference."""
OUTPUT_BYTES: Final = 32_000_000
FILE_BYTES: Final = 1024**3
FILES_PER_SUBMISSION: Final = 100
NAME_CHARS: Final = 200
"""Ids, users, agent names, scopes and the like."""
SUMMARY_CHARS: Final = 400
ERROR_CHARS: Final = 4_000


def refuse_deep(value: Any, what: str, levels: int = NESTING_LEVELS) -> None:
    """Whatever is stored must be readable again, from any depth of the reader's stack."""
    level = [value]
    for _ in range(levels + 1):
        nodes = (node for node in level if isinstance(node, dict | list | tuple))
        level = [
            item for node in nodes for item in (node.values() if isinstance(node, dict) else node)
        ]
        if not level:
            return
    raise Invalid(f"{what} is nested more than {levels} levels deep.")
