"""Knowing before shipping what will fail: an audit of the stored pictures, and a test on labelled photos."""
