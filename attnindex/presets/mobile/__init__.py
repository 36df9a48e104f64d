"""The mobile preset: the default, with a small network that the index file carries."""
