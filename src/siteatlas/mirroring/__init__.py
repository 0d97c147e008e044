"""The content of pages: fetched one at a time, or kept in a directory."""
