"""Why a model call failed. A handler may let any of these escape."""

from dure.events.values import Usage


class ModelError(Exception):
    usage = Usage()
    """What the failed call cost."""


class ModelBusy(ModelError):
    """The endpoint is rate-limited, slow or down for now."""

    def __init__(self, message: str, delay_s: float | None = None) -> None:
        super().__init__(message)
        self.delay_s = delay_s


class ModelMisconfigured(ModelError):
    """The key, address or model name is wrong. Trying again or falling back would hide that."""


class BadReply(ModelError):
    """The model refused, was cut off, or did not keep to the schema."""


class ContextTooLong(BadReply):
    """The messages do not fit the model's context window."""
