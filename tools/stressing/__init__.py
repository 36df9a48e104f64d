"""The commands of tools/stress.py."""
