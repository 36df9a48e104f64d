"""Region descriptors, and the binary codes that are made from them."""
