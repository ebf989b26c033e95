"""`dure agents`."""

from cyclopts import App

agents = App(name="agents")
for _name, _summary in {
    "list": "List the agents in the catalogue.",
    "search": "Find the agents that fit a request.",
    "add": "Add an agent from a definition or an A2A address.",
    "remove": "Remove an agent that was added.",
    "new": "Write a new agent to start from.",
}.items():
    agents.command(f"dure.cli.commands.agents_{_name}:agents_{_name}", name=_name, help=_summary)
