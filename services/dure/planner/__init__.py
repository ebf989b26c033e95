"""Turns a request into a plan: analyse it, find agents, write the plan, check dependencies."""
