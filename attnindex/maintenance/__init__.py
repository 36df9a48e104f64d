"""Checking, restoring, repairing and rebuilding an index."""
