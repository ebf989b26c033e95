"""Keeps credentials out of what a program or a server says, as that goes into the journal."""

from collections.abc import Iterable
from typing import Final

_CHARS_MIN: Final = 6
"""Anything shorter would match ordinary text."""


def redacted(text: str, secrets: Iterable[str]) -> str:
    """Works line by line, so a text may be passed in whole lines as it arrives."""
    lines = {line.strip() for secret in secrets for line in secret.splitlines()}
    for line in sorted(lines, key=len, reverse=True):
        if len(line) >= _CHARS_MIN:
            text = text.replace(line, "[secret]")
    return text
