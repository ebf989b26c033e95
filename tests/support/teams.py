"""Four agents on three levels, and a scripted supervisor for them."""

import asyncio

from dure.sdk import agent
from tests.support.model import Call, Say

LEVELS = {"scout": 0, "maths": 1, "tidy": 1, "chief": 2}


def crew(calls, delay_s=0.0):
    """Each call adds its agent's name and prompt to `calls`."""

    def member(name, level):
        @agent(name=name, level=level, tags=[name], repeatable=True)
        async def work(task):
            calls.append((name, task.prompt))
            await asyncio.sleep(delay_s)
            return f"RESULT of {name}"

        return work

    return [member(name, level) for name, level in LEVELS.items()]


def supervisor(at_once, delay_s=0.0):
    """Calls every member, `at_once` a turn, and then answers with their results."""

    def respond(request):
        left = request.tools[len(request.tool_results) :]
        calls = [Call(tool, {"task": f"Work for {tool}"}) for tool in left[:at_once]]
        return Say("" if calls else " / ".join(request.tool_results), calls, delay_s=delay_s)

    return respond
