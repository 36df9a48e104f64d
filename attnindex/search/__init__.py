"""The parts of a search: filters, candidates, scoring and hits. `retrieval.py` runs them in order."""
