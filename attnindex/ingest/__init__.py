"""Adding images to an index, one at a time or in bulk."""
