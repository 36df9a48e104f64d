"""Marques et al., "An Attention-Driven Model for Grouping Similar Images": the preset "roi"."""
