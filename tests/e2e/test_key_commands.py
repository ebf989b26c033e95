import json

from tests.support.gateway import serving
from tests.support.processes import dure
from tests.support.waiting import until


async def test_an_operator_issues_and_revokes_a_key_and_discards_a_dead_letter(settings):
    async with serving(settings, agents=()) as stack:
        token = (await dure(settings, "keys", "create", "shop")).stdout.strip()
        headers = {"Authorization": f"Bearer {token}"}
        assert (await stack.http.get("/v1/runs", headers=headers)).status_code == 200
        stored = b"".join(path.read_bytes() for path in settings.data_dir.glob("*.db*"))
        assert b"shop" in stored and token.encode() not in stored
        key_id = (await dure(settings, "keys", "list")).stdout.splitlines()[1].split()[0]
        assert "shop" in (await dure(settings, "keys", "revoke", key_id)).stdout
        assert (await stack.http.get("/v1/runs", headers=headers)).status_code == 401

        async def letters():
            return (await stack.http.get("/v1/dead-letters")).json()["dead_letters"]

        await stack.bus.jetstream.publish(stack.bus.subjects.submit("shop"), b"\x1b[2J")
        (letter,) = await until(letters)
        listed = (await dure(settings, "dead-letters")).stdout
        assert listed.startswith(letter["id"]) and "\x1b" not in listed
        await dure(settings, "dead-letters", "discard", letter["id"])
        assert await letters() == []


async def test_schemas_are_written_with_no_service_running(settings, tmp_path):
    assert (await dure(settings, "schemas", tmp_path / "my api")).returncode == 0
    written = {path.name: json.loads(path.read_bytes()) for path in (tmp_path / "my api").iterdir()}
    assert "/v1/runs" in written["openapi.json"]["paths"]
    assert {"asyncapi.json", "plan.schema.json"} <= written.keys()
