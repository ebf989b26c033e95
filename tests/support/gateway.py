"""Agents, keys and readers for the tests of the HTTP API and the console."""

import asyncio
import json
from contextlib import asynccontextmanager

from msgspec.structs import replace

from dure.events.values import Field
from dure.sdk import Ask, Fail, OutcomeUnknown, Output, Task, Wait, agent
from tests.support.stack import Stack, gateway_client


@agent(repeatable=True)
async def echo(task: Task):
    """Says its input again."""
    return task.data


@agent(repeatable=True)
async def account(task: Task):
    """Looks up the balance of an account."""
    if "account" not in task.answers:
        return Ask("Which account?", [Field("account", choices=("savings", "checking"))])
    return f"{task.answers['account']} holds 1,200"


@agent
async def pay(task: Task):
    """Sends a payment."""
    raise OutcomeUnknown("The bank hung up.")


@agent(repeatable=True)
async def copy(task: Task):
    """Copies each attached file in capitals."""
    made = [await task.upload((await task.read(f)).upper(), f"copy-{f.name}") for f in task.files]
    return Output(f"Copied {len(made)}", files=made)


@agent(repeatable=True, team="desk", leads=True)
async def editor(task: Task):
    """Hands a story to the desk."""
    if not task.delegates:
        task.delegate(task.input, agent="reporter", title=task.input[:200])
        return Wait(all=True)
    return "Printed"


@agent(repeatable=True, team="desk")
async def reporter(task: Task):
    """Writes a story."""
    return f"Story: {task.input}"


AGENTS = (echo, account, pay, copy, editor, reporter)


class Gate:
    """An agent that works until the test opens it, and fails while it is broken."""

    def __init__(self, name="gate"):
        self.opened, self.broken, self.tasks = asyncio.Event(), False, []

        @agent(name=name, repeatable=True, description="Waits for the test.")
        async def gate(task: Task):
            self.tasks.append(task)
            await self.opened.wait()
            if self.broken:
                raise Fail("The gate is broken.")
            return f"Through: {task.input}"

        self.agent = gate


def chain(*agents, text="hello", **fields):
    """A submission that passes `text` to each agent in turn, and answers with the last output."""
    steps = [
        {"id": f"s{index}", "agent": name, "on_failure": "abort"}
        for index, name in enumerate(agents)
    ]
    answer = f"{{{{{steps[-1]['id']}.output}}}}"
    return {"text": text, "plan": {"steps": steps, "answer": answer}, **fields}


@asynccontextmanager
async def serving(settings, *more, agents=AGENTS):
    async with Stack(settings, "gateway", "executor", "hub", *more) as stack:
        await stack.host(*agents)
        yield stack


async def issue(stack, principal, role="caller"):
    """The headers of a new key."""
    issued = await stack.http.post("/v1/keys", json={"principal": principal, "role": role})
    return {"Authorization": f"Bearer {issued.json()['token']}"}


def anonymous(settings):
    client = gateway_client(replace(settings, token="none"))
    del client.headers["Authorization"]
    return client


async def settled(http, submission, headers=None):
    """The run once it has ended or blocked."""
    response = await http.post("/v1/runs?wait=60", json=submission, headers=headers)
    assert response.status_code == 202, response.text
    return response.json()


async def events(response):
    """Each event of a stream as (id, data)."""
    event_id = None
    async for line in response.aiter_lines():
        if line.startswith("id: "):
            event_id = line[4:]
        elif line.startswith("data: "):
            yield event_id, json.loads(line[6:])
            event_id = None
