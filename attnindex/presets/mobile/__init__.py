"""The mobile preset, which adds to the default a small network whose weights are stored in the index."""
