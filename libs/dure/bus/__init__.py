"""The one piece of code that publishes and consumes on NATS, for every service and the SDK."""

from dure.bus.connection import open_bus
from dure.bus.lifecycle import Lifecycle
from dure.bus.messaging import Bus

__all__ = ["Bus", "Lifecycle", "open_bus"]
