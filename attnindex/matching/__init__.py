"""Two pictures in, a verdict out. `verdict.judge` is the one way in, and nothing here knows the store."""
