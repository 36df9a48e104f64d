"""Code that only a paper's preset or options use, in one folder for each first author."""
