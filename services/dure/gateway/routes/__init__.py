"""The HTTP API. Routes are matched in this order, so the busiest come first."""

from typing import Final

from dure.gateway.routes import agents, conversations, files, operating, runs

ENDPOINTS: Final = tuple(
    endpoint
    for module in (runs, conversations, files, agents, operating)
    for endpoint in module.routes.endpoints
)
