"""Keys and dead letters."""

from dure.events.base import Document
from dure.events.reports import ApiKey, ApiKeys, DeadLetters, IssuedKey, KeyRole
from dure.gateway.dead_letters import discard_dead_letter, read_dead_letters, resend_dead_letter
from dure.gateway.endpoints import Call, Routes
from dure.store import keys

routes = Routes("Operating")


class NewKey(Document, frozen=True):
    principal: str
    role: KeyRole = "caller"


@routes.add("POST /v1/keys", role="operator", status=201)
async def create_key(call: Call, body: NewKey) -> IssuedKey:
    """Makes an API key. Its token is shown only this once."""
    return await keys.create_key(call.gateway.store, body.principal, body.role)


@routes.add("GET /v1/keys", role="operator")
async def list_keys(call: Call) -> ApiKeys:
    """Lists the API keys, revoked ones too."""
    return ApiKeys(await keys.list_keys(call.gateway.store))


@routes.add("DELETE /v1/keys/{key}", role="operator")
async def revoke_key(call: Call, key: str) -> ApiKey:
    """Revokes a key and its console sessions. Other replicas follow within two seconds."""
    revoked = await keys.revoke_key(call.gateway.store, key)
    call.gateway.keyring.forget()
    return revoked


@routes.add("GET /v1/dead-letters", role="operator")
async def list_dead_letters(call: Call) -> DeadLetters:
    """Lists the latest messages that could not be read or applied."""
    return DeadLetters(await read_dead_letters(call.gateway))


@routes.add("POST /v1/dead-letters/{letter}/resend", role="operator")
async def resend(call: Call, letter: str) -> None:
    """Publishes a dead letter again as it was. If it fails again, it is listed again."""
    await resend_dead_letter(call.gateway, letter)


@routes.add("DELETE /v1/dead-letters/{letter}", role="operator")
async def discard(call: Call, letter: str) -> None:
    """Drops a dead letter."""
    await discard_dead_letter(call.gateway, letter)
