"""Stress tests of the store: `python -m tools.stress`."""
