"""Credentials are named in a definition and read on the worker, when they are used."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from dure.events.errors import Invalid

SecretRef = Annotated[str, Meta(pattern=r"^(env:[A-Za-z_][A-Za-z0-9_]*|file:.+)$")]
"""`env:NAME` or `file:PATH`."""


def read_secret(reference: str) -> str:
    source, _, name = reference.partition(":")
    try:
        if source == "env":
            secret = os.environ.get(name, "")
        else:
            secret = Path(name).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise Invalid(
            f"Cannot read the credential {reference}: {reason}.", code="no_credential"
        ) from None
    if not secret.strip():
        raise Invalid(
            f"The credential {reference} is empty. Set it where the worker runs.",
            code="no_credential",
        )
    return secret.strip()
