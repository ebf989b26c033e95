"""Why a model call failed. A handler may let any of these escape."""

from dure.events.values import Usage
from dure.sdk.outcomes import Fail, RetryLater


class ModelError(Exception):
    usage = Usage()
    """What the failed call cost."""


class ModelBusy(RetryLater, ModelError):
    """The endpoint is rate-limited, slow or down for now."""


class ModelMisconfigured(Fail, ModelError):
    """The key, address or model name is wrong. Trying again or falling back would hide that."""


class BadReply(Fail, ModelError):
    """The model refused, was cut off, or did not keep to the schema."""


class ContextTooLong(BadReply):
    """The messages do not fit the model's context window."""
