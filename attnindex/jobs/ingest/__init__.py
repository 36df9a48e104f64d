"""Getting images into an index: one, many, a folder, another index, or its own again."""
