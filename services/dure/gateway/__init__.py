"""The gateway: HTTP, A2A, MCP and the console. It reads runs, and changes them by publishing."""
