"""In the `network` pattern, forwards follow what has been learned about each edge."""

from dure.events.learning import Learned, ShowLearning
from dure.sdk import Fail, Handoff, agent
from tests.support.plans import finish
from tests.support.stack import Stack
from tests.support.waiting import until

ROUNDS = 20


async def test_each_sender_forwards_along_its_own_strongest_edge(settings):
    """In training each clerk fails one desk's work, so only the edges tell the two apart."""
    received = []

    def desk(name):
        @agent(name=name, description=f"Greets visitors at the {name} door.", repeatable=True)
        async def forward(task):
            return Handoff(task.data["to"] if isinstance(task.data, dict) else None, f"Tax {name}")

        return forward

    def clerk(name, fails):
        @agent(name=name, description="Files tax returns.", repeatable=True)
        async def file(task):
            received.append(name)
            if task.step.user == "trainer" and fails in task.input:
                raise Fail("The form is missing.")
            return "Filed."

        return file

    async def shares_of_ann(sender):
        received.clear()
        for _ in range(ROUNDS):
            text, agents = f"Greet at the {sender} door", [sender, "ann", "bob"]
            await (await stack.client.submit(text, pattern="network", agents=agents)).result()
        return received.count("ann") / len(received)

    async def edges_are_learned():
        learning = stack.bus.subjects.learning("operator")
        edges = (await stack.bus.call(learning, ShowLearning(), Learned, 60)).edges
        return sum(edge.successes + edge.failures for edge in edges) == 4 * 8

    async with Stack(settings, "executor", "hub", "planner", "finalizer") as stack:
        await stack.host(desk("north"), desk("south"), clerk("ann", "north"), clerk("bob", "south"))
        for sender in ("north", "south") * 8:
            for receiver in ("ann", "bob"):
                step = {"id": "a", "agent": sender, "input": {"to": receiver}, "network": True}
                await finish(
                    stack, step | {"on_failure": "abort"}, fields={"text": "Tax", "user": "trainer"}
                )
        await until(edges_are_learned)
        # A few forwards are probes of the weaker edge.
        assert await shares_of_ann("north") < 0.5 < await shares_of_ann("south")
