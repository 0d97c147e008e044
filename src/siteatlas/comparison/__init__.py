"""Compare two scans: added, removed, changed and moved pages."""
