"""Boxes, homographies, resampling and smoothing. Sizes are (width, height), and shapes (rows, columns)."""
