"""Dure's own A2A card."""

from collections.abc import Iterable
from importlib.metadata import version

from a2a import types as a2a

from dure.events.cards import Card

_DESCRIPTION = (
    "Splits a request into steps, runs them on a team of agents, asks when it must, "
    "and returns one answer."
)


def agent_card(base_url: str, agents: Iterable[Card] = ()) -> a2a.AgentCard:
    """The public card names no agents. The extended one has a skill for each of the caller's."""
    bearer = a2a.HTTPAuthSecurityScheme(scheme="Bearer", description="A Dure API key.")
    orchestrate = a2a.AgentSkill(
        id="orchestrate", name="Orchestrate", description=_DESCRIPTION, tags=["orchestration"]
    )
    return a2a.AgentCard(
        name="Dure",
        description=_DESCRIPTION,
        version=version("dure"),
        supported_interfaces=[
            a2a.AgentInterface(
                url=f"{base_url}/a2a", protocol_binding="JSONRPC", protocol_version=spoken
            )
            for spoken in ("1.0", "0.3")
        ],
        capabilities=a2a.AgentCapabilities(
            streaming=True, push_notifications=False, extended_agent_card=True
        ),
        security_schemes={"bearer": a2a.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[a2a.SecurityRequirement(schemes={"bearer": a2a.StringList()})],
        default_input_modes=["text/plain", "application/json", "*/*"],
        default_output_modes=["text/plain", "application/json", "*/*"],
        skills=[orchestrate, *map(_skill, agents)],
    )


def _skill(card: Card) -> a2a.AgentSkill:
    return a2a.AgentSkill(
        id=f"agent/{card.name}",
        name=card.name,
        description=card.description or card.name,
        tags=card.tags or [card.kind],
        examples=card.examples,
    )
