"""What all clients of other people's servers and programs need."""

from dure.outbound.failures import first_cause, reason_of, retry_after_s
from dure.outbound.redaction import redacted

__all__ = ["first_cause", "reason_of", "redacted", "retry_after_s"]
