"""Attention-based image search in one file."""
