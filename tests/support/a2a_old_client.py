"""Drives one task with the client of a2a-sdk 0.3. Takes a URL, a key and a plan."""

import asyncio
import json
import sys

import httpx
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory, create_text_message_object
from a2a.types import TaskQueryParams


async def main(url, key, plan):
    headers = {"Authorization": f"Bearer {key}"}
    async with httpx.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        card = await A2ACardResolver(http, f"{url}/a2a").get_agent_card()
        task_id = None
        for text, streaming in [("Book it", True), ("2", False)]:
            client = ClientFactory(ClientConfig(httpx_client=http, streaming=streaming)).create(
                card
            )
            message = create_text_message_object(content=text)
            message.task_id, message.metadata = task_id, {"dure": {"plan": json.loads(plan)}}
            task, _ = [event async for event in client.send_message(message)][-1]
            task_id = task.id
            print(task.status.state.value)
        task = await client.get_task(TaskQueryParams(id=task_id))
        print(task.artifacts[0].parts[0].root.text)


asyncio.run(main(*sys.argv[1:]))
