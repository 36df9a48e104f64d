"""The neural preset: the default's regions, described by a network's features beside their appearance."""
