"""Faults on real processes. `python -m tests.chaos` runs them at full size."""
