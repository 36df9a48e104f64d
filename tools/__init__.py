"""Scripts that fit weights, build wheels and stress the store."""
