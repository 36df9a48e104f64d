"""Relevance feedback, after Li, Long and Dong: reranking by the images that a user has marked."""
