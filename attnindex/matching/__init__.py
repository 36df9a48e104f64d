"""Two pictures in, a verdict out. `verdict.Judge` is the one way in, and nothing here knows the store."""
