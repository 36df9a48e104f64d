"""The presets. Each is a folder, here or under `papers/`, with a `layout`, a `describer` and a `matcher`."""
