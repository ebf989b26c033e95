"""`dure eval`."""

from cyclopts import App

eval_ = App(name="eval")
for _name, _summary in {
    "search": "Score how well search ranks agents.",
    "planning": "Score plans against the expected steps and edges.",
    "intent": "Score how messages are classified.",
}.items():
    eval_.command(f"dure.cli.commands.eval_{_name}:eval_{_name}", name=_name, help=_summary)
