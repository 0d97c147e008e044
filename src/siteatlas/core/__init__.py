"""Errors, options, progress, concurrency, files and text: what every other package may use."""
