"""The fixed limits. Those an operator can change are in `dure.settings`."""

from typing import Final

SUBMISSION_BYTES: Final = 900_000
"""One submission as JSON. It must fit in one bus message."""
PLAN_STEPS: Final = 10_000
FOR_EACH_ITEMS: Final = 10_000
NESTING_LEVELS: Final = 32
"""Of a step's input, and of any file people write."""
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
