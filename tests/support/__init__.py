"""Helpers that the test packages share."""
