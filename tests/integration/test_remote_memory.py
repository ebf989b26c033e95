import pytest

from dure.events.errors import Unavailable
from dure.memory import RemoteMemory
from tests.support.memory import memory_server
from tests.support.servers import free_port


async def test_facts_are_kept_per_principal_and_user():
    async with memory_server() as (url, _):
        memory = RemoteMemory(url)
        await memory.remember("shop", "ann", "Is vegan")
        assert await memory.remember("shop", "ann", "서울에 산다") == ["Is vegan", "서울에 산다"]
        assert await memory.recall("shop", None) == await memory.recall("bank", "ann") == []
        assert await memory.forget("shop", "ann", "Is vegan") == ["서울에 산다"]
        assert await memory.forget("shop", "ann", None) == []


async def test_a_server_that_is_away_is_named_as_the_cause():
    with pytest.raises(Unavailable, match="memory_url"):
        await RemoteMemory(f"http://127.0.0.1:{free_port()}/mcp").recall("shop", None)
