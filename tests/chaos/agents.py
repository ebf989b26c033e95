"""Agents that write each start to an effect log, which no Dure process reads."""

import asyncio
import json
import os
import time

from dure.sdk import agent


async def _work(task):
    entry = [task.step.run, task.step.step, task.step.agent, time.time()]
    with open(os.environ["EFFECT_LOG"], "a") as log:
        log.write(json.dumps(entry) + "\n")
    await asyncio.sleep(task.data["seconds"] if isinstance(task.data, dict) else 0.1)
    return task.step.step


@agent(repeatable=True, examples=["Count the widgets in the warehouse"])
async def count(task):
    """Counts the widgets in the warehouse."""
    return await _work(task)


@agent
async def charge(task):
    """Charges a credit card."""
    return await _work(task)
