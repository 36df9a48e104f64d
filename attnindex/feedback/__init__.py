"""Relevance feedback, after Li, Long and Dong: from a user's marks to a new ranking."""
