"""Primitives for CSV, XLSX and Markdown output."""
