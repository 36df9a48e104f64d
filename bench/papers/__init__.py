"""The comparisons of the papers that attnindex implements."""
