"""Tells which of four intents a message has."""
