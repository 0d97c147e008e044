"""Convert a result and a format name to bytes."""
