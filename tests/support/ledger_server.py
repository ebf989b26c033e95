"""A real MCP server that logs its effects. As a program it logs to the file named in LEDGER."""

import os
from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def ledger_server(ledger):
    server = MCPServer("ledger", log_level="ERROR")

    def log(line):
        with ledger.open("a") as file:
            file.write(f"{line}\n")

    @server.tool()
    def pay(payee: str, amount: int) -> str:
        """Pays someone."""
        if amount <= 0:
            raise ToolError("The amount must be positive.")
        log(f"pay {payee} {amount}")
        return f"paid {payee} {amount}"

    @server.tool()
    async def pay_slowly(payee: str) -> str:
        """Pays someone, and answers once a file named `go` lies beside the ledger."""
        log(f"pay_slowly {payee}")
        while not ledger.with_name("go").exists():
            await anyio.sleep(0.02)
        return f"paid {payee}"

    @server.tool()
    def crash() -> str:
        """Ends the server before it can answer."""
        log("crash")
        os._exit(1)

    @server.tool()
    def environment() -> dict[str, str]:
        """The server's environment."""
        return dict(os.environ)

    return server


if __name__ == "__main__":
    ledger_server(Path(os.environ["LEDGER"])).run()
