"""Labelled folders and synthetic pictures, for fitting and for measuring."""
