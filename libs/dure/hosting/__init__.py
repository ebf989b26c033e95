"""The one attempt mechanism: every kind of agent, and Dure's own, runs on it."""

from dure.hosting.host import Host

__all__ = ["Host"]
