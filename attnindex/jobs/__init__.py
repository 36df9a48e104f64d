"""Whole jobs: adding and syncing, detecting, finding copies, grouping, feedback and repair."""
