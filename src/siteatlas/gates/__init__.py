"""Compare two sources, then pass or fail."""
