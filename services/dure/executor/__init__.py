"""The executor: the only writer of runs. `core` decides; the rest reads, commits and sends."""
