"""`dure learning`."""

from typing import Annotated

from cyclopts import App, Parameter

from dure.cli.gateway import Gateway
from dure.cli.options import Json
from dure.cli.output import print_json, print_table, say
from dure.events.errors import Invalid
from dure.events.learning import Learned

learning = App(name="learning", help="Show or reset what routing has learned.")

Agent = Annotated[str | None, Parameter(help="Only this agent and its edges.")]


@learning.default
@learning.command
def show(agent: Agent = None, /, *, json: Json = False) -> None:
    """Show each agent's record, and the weight of each edge between agents."""
    learned = Gateway().get("/v1/learning", Learned, agent=agent)
    if json:
        print_json(learned)
        return
    if not learned.agents and not learned.edges:
        say("Nothing has been learned yet." if agent is None else f"Nothing is known of {agent}.")
        return
    print_table(
        ("agent", "weight", "successes", "failures", "memories"),
        [(a.agent, f"{a.weight:.2f}", a.successes, a.failures, a.memories) for a in learned.agents],
    )
    if learned.edges:
        say()
        print_table(
            ("from", "to", "weight", "successes", "failures", "state"),
            [
                (e.sender, e.agent, f"{e.weight:.2f}", e.successes, e.failures, _state(e.pruned))
                for e in learned.edges
            ],
        )


def _state(pruned: bool) -> str:
    return "pruned" if pruned else "open"


@learning.command
def reset(
    agent: Agent = None,
    /,
    *,
    all_: Annotated[bool, Parameter(name="--all", negative=(), help="Every agent.")] = False,
    json: Json = False,
) -> None:
    """Forget what was learned about one agent, or about all."""
    if all_ == (agent is not None):
        raise Invalid("Name one agent, or pass --all.")
    learned = Gateway().post("/v1/learning/reset", Learned, {"agent": agent})
    if json:
        print_json(learned)
    else:
        say(f"Forgot what was learned about {agent or 'every agent'}.")


@learning.command
def rebuild(*, json: Json = False) -> None:
    """Forget everything, and learn again from the runs that are kept."""
    learned = Gateway().post("/v1/learning/rebuild", Learned)
    if json:
        print_json(learned)
    else:
        say("The hub is learning from the journal again. `dure learning` shows how far it is.")
