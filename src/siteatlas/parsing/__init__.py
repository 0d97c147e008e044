"""Bytes to entries, with no I/O."""
