"""Trials of the promises in docs/durability.md. `python -m tests.trials` runs them at length."""
