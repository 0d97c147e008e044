"""Parse, normalize, redact and match URLs."""
