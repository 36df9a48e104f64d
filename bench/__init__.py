"""Measurements of attnindex and its peers. Run each as `python -m bench.NAME`."""
