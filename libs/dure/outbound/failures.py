"""What a failed call says: its reason, and when to come back."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import Final

_DELAY_MAX_S: Final = 3_600.0


def first_cause(error: BaseException) -> BaseException:
    """Task groups, and so the MCP client, wrap whatever fails in exception groups."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def reason_of(error: BaseException) -> str:
    """To go inside a sentence. Timeouts and closed connections often have no message."""
    error = first_cause(error)
    return str(error).rstrip(".") or type(error).__name__


def retry_after_s(header: str) -> float | None:
    """`Retry-After` is a number of seconds or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return min(float(header), _DELAY_MAX_S)
    try:
        return min(max(parsedate_to_datetime(header).timestamp() - time.time(), 0.0), _DELAY_MAX_S)
    except ValueError:
        return None
