"""The spaces in which the presets compare regions."""
