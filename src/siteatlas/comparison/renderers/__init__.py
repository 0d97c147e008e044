"""Render a diff in each output format."""
