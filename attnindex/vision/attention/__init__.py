"""Models of visual attention: from pixels to a map of where to look."""
