"""Learning from outcomes, after AgentNet (arXiv:2504.00587), with the journal as the record."""
