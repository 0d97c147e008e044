"""Renderers for an audit and for the rule reference."""
