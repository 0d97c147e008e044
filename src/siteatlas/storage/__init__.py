"""Versioned disk formats."""
