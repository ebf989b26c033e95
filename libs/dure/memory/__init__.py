"""Remembered facts that an MCP server holds in place of the store."""

from dure.memory.remote import RemoteMemory

__all__ = ["RemoteMemory"]
