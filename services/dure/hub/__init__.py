"""The hub: the catalogue of agents, who is online, search, and what routing has learned."""
