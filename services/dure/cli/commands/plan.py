"""`dure plan`."""

from typing import Annotated, Any

import msgspec
import yaml
from cyclopts import Parameter
from msgspec.structs import replace

from dure.cli.commands.orchestrate import AgentNames, agent_names
from dure.cli.options import Json
from dure.cli.output import Exit, print_json, say, warn
from dure.events.errors import Invalid
from dure.events.plans import Plan
from dure.events.stages import PlanTask, Proposal
from dure.events.templates import escape, parse
from dure.sdk import Client


async def plan(
    *text: Annotated[str, Parameter(help="The request.")],
    agents: AgentNames = None,
    pattern: Annotated[str | None, Parameter(help="Plan it in this team pattern.")] = None,
    json: Json = False,
) -> int:
    """Show the plan for a request without running it, as YAML that `dure run` accepts."""
    if not (request := " ".join(text).strip()):
        raise Invalid('Say what you want planned: dure plan "Review the repository at ."')
    task = PlanTask(request, agents=agent_names(agents), pattern=pattern)
    async with Client() as client:
        subject = client.bus.subjects.plan(client.principal)
        patience_s = client.settings.model_timeout_s
        proposal: Proposal = await client.bus.call(subject, task, Proposal, patience_s)
    if proposal.plan is None:
        warn(proposal.reason)
        return Exit.FAILED
    if proposal.left_out:
        warn(proposal.left_out)
    document: dict[str, Any] = msgspec.json.decode(
        msgspec.json.encode(_standing_alone(proposal.plan, request))
    )
    if json:
        print_json(document)
    else:
        say(yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=100).rstrip())
    return Exit.OK


def _standing_alone(plan: Plan, request: str) -> Plan:
    """With the request written in, and without past tasks, which a shared file should not hold."""

    def filled(template: str) -> str:
        return "".join(
            escape(part) if isinstance(part, str) else _reference(part, request)
            for part in parse(template)
        )

    steps = (
        replace(step, input=filled(step.input), examples=())
        if isinstance(step.input, str)
        else step
        for step in plan.steps
    )
    return replace(plan, steps=tuple(steps))


def _reference(path: tuple[str, ...], request: str) -> str:
    return escape(request) if path == ("request",) else f"{{{{{'.'.join(path)}}}}}"
