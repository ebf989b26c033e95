"""Runs one turn of an LLM agent against the scripted model, with no bus."""

from pathlib import Path

from dure.events.cards import Card
from dure.events.strict import convert
from dure.sdk.testing import run_agent
from dure.settings import Settings
from dure.worker.llm.agent import open_agent
from dure.worker.llm.spec import LlmSpec

CLERK = Card("clerk", kind="llm")


def llm_agent(server, spec=None, card=CLERK):
    spec = convert({"prompt": "You are a clerk."} | (spec or {}), LlmSpec)
    return open_agent(card, spec, server.configure(Settings()), Path.cwd())


async def take_turn(server, spec=None, card=CLERK, **context):
    async with llm_agent(server, spec, card) as agent:
        return await run_agent(agent, "Do the books.", **context)
