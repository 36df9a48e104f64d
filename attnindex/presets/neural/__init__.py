"""The neural preset, which adds a network's features to the descriptors of the default's regions."""
