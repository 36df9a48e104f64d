"""What `tools/fit.py` is made of."""
