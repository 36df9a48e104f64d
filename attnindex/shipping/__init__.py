"""Copying images between indexes: exports, patches and merges."""
