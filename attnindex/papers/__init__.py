"""All that only a paper's preset or options use: one folder for each first author."""
